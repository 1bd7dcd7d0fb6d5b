// How the GPU kernel's threads cover a matrix.
#pragma once

#include "device/device_info.h"
#include "families/steps/step.h"
#include "launch/geometry.h"

namespace tilesweep::steps {

inline constexpr int kVectorElements = 8;
inline constexpr int kWarpThreads = 32;

// The tuned values. None depends on the width, so that any config is right for any K.
struct Settings {
  int elements_per_thread = 0;
  int warps = 0;         // Of a block, unless it must hold its part of one wide row.
  int ctas_per_row = 0;  // That share a wide row's reductions, as a cluster.
};

// What follows from them and a call. A team is the threads of a block that are in one row.
struct Layout {
  bool aligned = false;  // Elements move eight at a time.
  int elements_per_thread = 0;
  int team_lanes = 0;  // A power of two, or else a multiple of 32 and the whole block.
  int block_threads = 0;
  int cluster_blocks = 1;
  std::int64_t blocks_in_row = 1;
  std::int64_t passes = 1;  // That it takes those blocks to cover a row.

  static Layout of(const Settings& settings, const Step& step, const Call& call);

  int block_rows() const { return block_threads / team_lanes; }
  // Those of a thread that hold inputs.
  int data_registers(const Step& step) const;
  Geometry geometry(const Call& call, const DeviceInfo& device) const;
  bool operator==(const Layout&) const = default;
};

// A rough time, good for ranking.
double estimate_microseconds(const Layout& layout, const Step& step, const Call& call,
                             const DeviceInfo& device);

}  // namespace tilesweep::steps
