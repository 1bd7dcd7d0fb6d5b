#pragma once

#include "families/call.h"

namespace tilesweep::cpu {

// A config of the CPU GEMM.
struct Blocking {
  int block_m;
  int block_n;
  int block_k;
  int tile_m;
  int tile_n;
};

struct Schedule {
  int threads;
  double microseconds;
};

// Whether a tile's accumulators and operands all stay in this CPU's vector registers.
bool fits_registers(const Blocking& blocking);

// How many of the cores are worth starting for a call, and roughly how long it then takes.
Schedule schedule(const Blocking& blocking, const Call& call, int cores);

}  // namespace tilesweep::cpu
