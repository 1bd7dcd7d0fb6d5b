// What the fused steps' GPU kernel needs on the CPU besides: a grid of two axes, and sm90's clusters. The
// emulator's clusters lie along y, and its CTAs share their static memory.
#pragma once

#include "builtins.h"

namespace emulator {

struct Index2 {
  unsigned x, y;
};

// The kernel's grid, whose clusters the emulator runs one by one.
struct Grid {
  Index2 size;
  Index2 first_block;
};

inline const Grid* grid;

inline char* shared_base() {
  static char base;
  return &base;
}

}  // namespace emulator

#define TS_SM90_LAUNCH
#undef blockIdx
#define blockIdx \
  (emulator::Index2{emulator::grid->first_block.x + emulator::machine->cta_y, emulator::grid->first_block.y})
#undef gridDim
#define gridDim (emulator::grid->size)
#define __syncwarp()
#define __cvta_generic_to_shared(place) (static_cast<const char*>(place) - emulator::shared_base())

namespace tilesweep::ptx {

struct Mbarrier {
  unsigned address;

  void init(int /*arrivals*/) const {}
  void arrive_expecting(int /*bytes*/) const {}
  void wait(unsigned /*parity*/) const { emulator::machine->sync_cluster(); }
};

inline void st_async(int /*rank*/, unsigned target, int value, Mbarrier /*done*/) {
  __builtin_memcpy(emulator::shared_base() + static_cast<int>(target), &value, sizeof value);
}
inline int cluster_rank() { return emulator::machine->cta_y; }
inline void fence_barrier_init() {}
inline void cluster_arrive() {}
inline void cluster_wait() { emulator::machine->sync_cluster(); }
inline void prefetch_line(const void* /*address*/) {}
inline void let_next_kernel_start() {}
inline void wait_for_previous_kernel() {}

}  // namespace tilesweep::ptx

namespace tilesweep::steps {

struct Arguments;

// Runs one lane, given the machine, the grid and the kernel's argument.
template <typename Kernel>
void run_lane(void** arguments, Kernel kernel) {
  emulator::machine = static_cast<emulator::Machine*>(arguments[0]);
  emulator::grid = static_cast<const emulator::Grid*>(arguments[1]);
  kernel(*static_cast<const Arguments*>(arguments[2]));
}

}  // namespace tilesweep::steps
