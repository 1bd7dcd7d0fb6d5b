// The function qualifier, integer types and templates that all kernels use. This file compiles under NVRTC,
// hipRTC and the host compiler. It includes nothing, since run-time compilers have no standard library.
#pragma once

#if defined(__CUDACC__)
#define TS_INLINE __device__ __forceinline__
#elif defined(__HIP__)
#define TS_INLINE __attribute__((device, always_inline)) inline
#else
#define TS_INLINE __attribute__((always_inline)) inline
#endif

namespace tilesweep {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

// Stands in for std::is_same_v.
template <typename A, typename B>
inline constexpr bool kIsSame = false;
template <typename A>
inline constexpr bool kIsSame<A, A> = true;

// Stands in for std::conditional_t.
template <bool Condition, typename Then, typename Else>
struct ConditionalType {
  using Type = Then;
};
template <typename Then, typename Else>
struct ConditionalType<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, typename Then, typename Else>
using Conditional = typename ConditionalType<Condition, Then, Else>::Type;

}  // namespace tilesweep
