// clang's builtins for AMD GPUs, with the register layouts of AMD's matrix instruction calculator.
#pragma once

#include "instructions.h"

namespace emulator {

// MFMA 16x16xK. Each 16 lanes hold a quarter of K, and four rows of the result.
template <Type type, typename Input, typename MmaAccumulator>
MmaAccumulator mfma(Input a, Input b, MmaAccumulator acc, int /*cbsz*/, int /*abid*/, int /*blgp*/) {
  constexpr int kHeld = type == Type::fp8 ? 8 : 4;
  static_assert(sizeof a == 8 && sizeof acc == 16);
  const Gathered<Inputs<Input, Input>> all({a, b});
  const auto holder = [](int line, int k) { return Holder{line + 16 * (k / kHeld), k % kHeld}; };
  for (int r = 0; r < 4; ++r)
    acc[r] += dot(type, 4 * kHeld, all, 4 * (lane() / 16) + r, lane() % 16, holder, holder);
  return acc;
}

// WMMA on gfx11. A lane holds all of K, the upper 16 lanes must repeat the lower, and their rows alternate.
template <Type type, typename Input, typename MmaAccumulator>
MmaAccumulator wmma_gfx11(Input a, Input b, MmaAccumulator acc) {
  static_assert(sizeof a == 32 && sizeof acc == 32);
  const Gathered<Inputs<Input, Input>> all({a, b});
  const auto holder = [](int line, int k) { return Holder{line + lane() / 16 * 16, k}; };
  for (int r = 0; r < 8; ++r) acc[r] += dot(type, 16, all, 2 * r + lane() / 16, lane() % 16, holder, holder);
  return acc;
}

// WMMA on gfx12. The halves of a wave take turns at 8 bytes of K, and each holds eight rows of the result.
template <Type type, typename Input, typename MmaAccumulator>
MmaAccumulator wmma_gfx12(Input a, Input b, MmaAccumulator acc) {
  constexpr int kRun = type == Type::fp8 ? 8 : 4;
  static_assert(sizeof a == (type == Type::fp8 ? 8 : 16) && sizeof acc == 32);
  const Gathered<Inputs<Input, Input>> all({a, b});
  const auto holder = [](int line, int k) {
    return Holder{line + 16 * (k / kRun % 2), k / (2 * kRun) * kRun + k % kRun};
  };
  for (int r = 0; r < 8; ++r)
    acc[r] += dot(type, 16, all, 8 * (lane() / 16) + r, lane() % 16, holder, holder);
  return acc;
}

inline unsigned align_byte(unsigned high, unsigned low, int bytes) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> 8 * (bytes % 4);
}

}  // namespace emulator

#define TS_LDS
#define __builtin_amdgcn_workitem_id_x() emulator::machine->thread
#define __builtin_amdgcn_workgroup_id_x() emulator::machine->cta_x
#define __builtin_amdgcn_sched_barrier(mask)
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_s_barrier() emulator::machine->sync_cta()
#define __builtin_amdgcn_ds_bpermute(address, value) emulator::Gathered<int>(value)[(address) / 4]
#define __builtin_amdgcn_ballot_w32 emulator::vote
#define __builtin_amdgcn_ballot_w64 emulator::vote
#define __builtin_amdgcn_alignbyte emulator::align_byte
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k emulator::mfma<emulator::Type::bf16>
#define __builtin_amdgcn_mfma_f32_16x16x16f16 emulator::mfma<emulator::Type::fp16>
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8 emulator::mfma<emulator::Type::fp8>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 emulator::wmma_gfx11<emulator::Type::bf16>
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 emulator::wmma_gfx11<emulator::Type::fp16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 emulator::wmma_gfx12<emulator::Type::bf16>
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 emulator::wmma_gfx12<emulator::Type::fp16>
#define __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12 emulator::wmma_gfx12<emulator::Type::fp8>
// Only its bits are passed on, and not every host compiler has the type.
#define _Float16 short
