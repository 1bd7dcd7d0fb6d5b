// How the GPU kernel's threads cover a matrix.
#pragma once

#include "device/device_info.h"
#include "families/call.h"
#include "launch/grid_caps.h"

namespace tilesweep::quant {

// The tuned values. None depends on the width, so that any config is a fair one for any K.
struct Settings {
  int elements_per_thread = 0;
  int warps = 0;  // Of a block whose teams are at most a warp each.
  bool stream_input = false;
  CapPolicy cap = CapPolicy::overflow_only;
};

// What follows from them and a call. A team is the threads that share a segment.
struct Layout {
  bool aligned = false;  // Elements move eight at a time.
  int team_lanes = 0;    // A power of two up to 32, or else a multiple of 32 and the whole block.
  int block_threads = 0;
  int teams_along_row = 0;
  bool one_pass = false;  // A team holds its whole segment in registers.

  int block_rows() const { return block_threads / team_lanes / teams_along_row; }
  bool operator==(const Layout&) const = default;
};

Layout layout_for(const Settings& settings, const Call& call);
Geometry geometry_for(const Settings& settings, const Call& call, const DeviceInfo& device);
// A rough time, good for ranking.
double estimate_microseconds(const Settings& settings, const Call& call, const DeviceInfo& device);

}  // namespace tilesweep::quant
