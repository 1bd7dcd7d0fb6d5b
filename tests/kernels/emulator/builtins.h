// The builtins of HIP that the kernels without matrix instructions use. One block runs at a time.
#pragma once

#include "instructions.h"

namespace emulator {

struct Index {
  unsigned x;
};

inline unsigned blocks;

}  // namespace emulator

#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx (emulator::Index{static_cast<unsigned>(emulator::machine->thread)})
#define blockIdx (emulator::Index{static_cast<unsigned>(emulator::machine->cta_x)})
#define gridDim (emulator::Index{emulator::blocks})
#define warpSize 32
#define __syncthreads() emulator::machine->sync_cta()
#define __ballot emulator::vote
#define __shfl(value, from, width) emulator::Gathered<int>(value)[from]
#define __shfl_xor(value, mask, width) emulator::Gathered<unsigned>(value)[emulator::lane() ^ (mask)]
#define __popc __builtin_popcount
#define atomicAdd(target, value) __atomic_fetch_add(target, value, __ATOMIC_RELAXED)
#define fmaxf __builtin_fmaxf
#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf
#define ext_vector_type(words) vector_size(4 * (words))
#define __builtin_nontemporal_load(address) (*(address))

// Defines the entry that runs one lane, given the machine, the kernel's argument and the size of the grid.
#define EMULATED_LANE(kernel, Arguments)                               \
  extern "C" void emulated_lane(void** arguments) {                    \
    emulator::machine = static_cast<emulator::Machine*>(arguments[0]); \
    emulator::blocks = *static_cast<unsigned*>(arguments[2]);          \
    kernel(*static_cast<Arguments*>(arguments[1]));                    \
  }
