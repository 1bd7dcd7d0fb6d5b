// What the fused steps' GPU kernel needs on the CPU: HIP's builtins, and sm90's clusters. The emulator's
// clusters lie along y, and its CTAs share their static memory.
#pragma once

#include "instructions.h"

namespace emulator {

struct Index {
  unsigned x, y;
};

// The kernel's grid, whose clusters the emulator runs one by one.
struct Grid {
  Index size;
  Index first_block;
};

inline const Grid* grid;

inline char* shared_base() {
  static char base;
  return &base;
}

}  // namespace emulator

#define TS_SM90_LAUNCH
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define threadIdx (emulator::Index{unsigned(emulator::machine->thread), 0})
#define blockIdx \
  (emulator::Index{emulator::grid->first_block.x + emulator::machine->cta_y, emulator::grid->first_block.y})
#define gridDim (emulator::grid->size)
#define __syncthreads() emulator::machine->sync_cta()
#define __syncwarp()
#define __shfl_xor(bits, mask, width) emulator::Gathered<unsigned>(bits)[emulator::lane() ^ (mask)]
#define __cvta_generic_to_shared(place) (static_cast<const char*>(place) - emulator::shared_base())
#define ext_vector_type(words) vector_size(4 * (words))
#define __builtin_nontemporal_load(address) (*(address))
#define fmaxf __builtin_fmaxf
#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf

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
