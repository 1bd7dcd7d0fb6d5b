// The portable GEMM's primitives on AMD GPUs: MFMA on gfx9, WMMA on gfx11 and gfx12. It uses only clang's
// builtins.
//
// A lane reads whole 16-byte chunks, which permutes K relative to the documented operand layout. A and W get
// the same permutation, so the MMA still multiplies matching elements.
#pragma once

#include "kernels/portable/variant.cuh"

#if defined(__HIP__)
#define TS_KERNEL(threads) __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void
#define TS_LDS __attribute__((shared))
#endif

namespace tilesweep::portable {

#if defined(__GFX9__)
constexpr MmaUnit kUnit = kMfma;
constexpr int kStepChunks = 4;  // Of K, in one `multiply`.
#elif defined(__GFX11__)
constexpr MmaUnit kUnit = kWmma11;
constexpr int kStepChunks = 2;
#else
constexpr MmaUnit kUnit = kWmma12;
constexpr int kStepChunks = 2;
#endif

TS_INLINE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
TS_INLINE int cta_index() { return __builtin_amdgcn_workgroup_id_x(); }
TS_INLINE int split_index() { return 0; }

TS_INLINE void sync_cta() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The compiler moves no instruction across this. It would otherwise overlap K steps until it had to spill.
TS_INLINE void scheduling_barrier() { __builtin_amdgcn_sched_barrier(0); }

// The size is static, so that the compiler both checks it and plans occupancy with it.
TS_INLINE u8* shared_memory() {
  static TS_LDS Chunk chunks[Layout(kVariant, kUnit).shared_bytes / kChunkBytes];
  return reinterpret_cast<u8*>(chunks);
}

// The word that starts `bytes` into a pair.
TS_INLINE u32 funnel_shift(u32 low, u32 high, int bytes) {
  return __builtin_amdgcn_alignbyte(high, low, bytes);
}

struct Lanes {
  static constexpr int kCount = kUnit.lanes;
  static TS_INLINE int index() { return thread_index() % kCount; }
  static TS_INLINE int read(int value, int lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, value); }
#if defined(__GFX9__)
  static TS_INLINE int count(bool condition) {
    return __builtin_popcountll(__builtin_amdgcn_ballot_w64(condition));
  }
#else
  static TS_INLINE int count(bool condition) {
    return __builtin_popcount(__builtin_amdgcn_ballot_w32(condition));
  }
#endif
};

// There are no clusters, and a kernel starts when the one before it has ended.
static_assert(!kClustered && !kLaunchControl);
TS_INLINE void sync_splits() { sync_cta(); }
template <typename T>
TS_INLINE const T* in_split(const T* shared, int) {
  return shared;
}
constexpr bool kDependentLaunch = false;
TS_INLINE void let_next_kernel_start() {}
TS_INLINE void wait_for_previous_kernel() {}
TS_INLINE void prefetch_line(const void*) {}

template <typename T, int Bytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));
};
template <typename T, int Bytes, typename From>
TS_INLINE auto as_vector(const From& bits) {
  return __builtin_bit_cast(typename VectorOf<T, Bytes>::Type, bits);
}

struct Fragment {
  Chunk chunks[kUnit.fragment_registers / 4];
};
using MmaAccumulator = VectorOf<float, 4 * kBlock * kBlock / kUnit.lanes>::Type;

// On gfx11 both halves of a wave hold the whole step. Elsewhere each 16 lanes hold one chunk of it.
TS_INLINE FragmentSource w_source(int lane) {
  return {lane % 16, sizeof(Fragment) == kChunkBytes ? lane / 16 : 0};
}
TS_INLINE FragmentSource a_source(int lane) { return w_source(lane); }

TS_INLINE void read_fragment(Fragment& fragment, int chunk, int skip) {
#pragma unroll
  for (int i = 0; i < kUnit.fragment_registers / 4; ++i) {
    fragment.chunks[i] =
        *reinterpret_cast<const Chunk*>(shared_memory() + (chunk ^ (i * kChunkBytes)) + skip);
  }
}

TS_INLINE i64 half_of(const Fragment& fragment, int half) {
  return as_vector<i64, 16>(fragment.chunks[0])[half];
}

#if defined(__GFX9__)

TS_INLINE Coordinate lane_origin(int lane) { return {lane % 16, lane / 16 * 4}; }
TS_INLINE Coordinate accumulator_offset(int i) { return {0, i}; }

TS_INLINE void multiply(MmaAccumulator& acc, const Fragment& w, const Fragment& a) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const i64 x = half_of(w, half);
    const i64 y = half_of(a, half);
    if constexpr (Gemm::kFp8) {
      acc = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(x, y, acc, 0, 0, 0);
    } else if constexpr (kIsSame<Gemm::Input, Fp16>) {
      acc = __builtin_amdgcn_mfma_f32_16x16x16f16(as_vector<_Float16, 8>(x), as_vector<_Float16, 8>(y), acc,
                                                  0, 0, 0);
    } else {
      acc =
          __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_vector<i16, 8>(x), as_vector<i16, 8>(y), acc, 0, 0, 0);
    }
  }
}

#elif defined(__GFX11__)

TS_INLINE Coordinate lane_origin(int lane) { return {lane % 16, lane / 16}; }
TS_INLINE Coordinate accumulator_offset(int i) { return {0, 2 * i}; }

TS_INLINE void multiply(MmaAccumulator& acc, const Fragment& w, const Fragment& a) {
  static_assert(!Gemm::kFp8, "gfx11 has no FP8");
  if constexpr (kIsSame<Gemm::Input, Fp16>) {
    acc = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_vector<_Float16, 32>(w), as_vector<_Float16, 32>(a),
                                                     acc);
  } else {
    acc = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_vector<i16, 32>(w), as_vector<i16, 32>(a), acc);
  }
}

#else

TS_INLINE Coordinate lane_origin(int lane) { return {lane % 16, lane / 16 * 8}; }
TS_INLINE Coordinate accumulator_offset(int i) { return {0, i}; }

TS_INLINE void multiply(MmaAccumulator& acc, const Fragment& w, const Fragment& a) {
  if constexpr (Gemm::kFp8) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      acc = __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(as_vector<int, 8>(half_of(w, half)),
                                                                 as_vector<int, 8>(half_of(a, half)), acc);
    }
  } else if constexpr (kIsSame<Gemm::Input, Fp16>) {
    acc = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_vector<_Float16, 16>(w),
                                                           as_vector<_Float16, 16>(a), acc);
  } else {
    acc =
        __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_vector<i16, 16>(w), as_vector<i16, 16>(a), acc);
  }
}

#endif

}  // namespace tilesweep::portable
