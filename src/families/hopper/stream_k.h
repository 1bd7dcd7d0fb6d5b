#pragma once

#include "kernels/scheduler/stream_k.h"

namespace tilesweep::hopper {

// Every tile goes whole to one of `clusters`.
StreamK whole_tiles(int tiles, int k_tiles, int clusters);

// The chains that end the last wave soonest. A K tile has `slices` of 128 bytes. Tiles stay whole if there is
// only one wave, or if handing accumulators over would cost more than it saves.
StreamK share_last_wave(int tiles, int k_tiles, int clusters, int slices, int granule);

}  // namespace tilesweep::hopper
