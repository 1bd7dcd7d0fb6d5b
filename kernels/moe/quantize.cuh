// Quantises one row of an MoE layer's input with one block, to the bits that quant_rowwise.cu gives.
#pragma once

#include "kernels/moe/definition.h"
#include "kernels/quant/definition.h"
#include "kernels/quant/team.cuh"
#include "kernels/quant/vector.cuh"

namespace tilesweep::moe {

// `Group` columns share a scale, or with 0 all of them. The row is aligned for WideVector.
template <typename Input, int Width, int Group, int Threads>
TS_INLINE void quantize_row(const RouteArguments& call, i64 row) {
  using Vector = quant::WideVector<Input>;
  constexpr int kPassWidth = Threads * Vector::kSize;
  constexpr int kPasses = (Width + kPassWidth - 1) / kPassWidth;
  // The passes that share a scale, and the threads that do.
  constexpr int kShared = Group == 0 ? kPasses : 1;
  constexpr int kTeam = Group == 0 ? Threads : Group / Vector::kSize;
  constexpr int kScaleWidth = Group == 0 ? Width : Group;
  const auto column = [](int pass) { return pass * kPassWidth + threadIdx.x * Vector::kSize; };

  const Input* const x = static_cast<const Input*>(call.x) + row * call.ldx;
  Vector vectors[kPasses / kShared][kShared];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    if (column(pass) < Width) vectors[pass / kShared][pass % kShared].template load<false>(x + column(pass));
  }

  Fp8* const q = static_cast<Fp8*>(call.x_quantized) + row * Width;
  float* const scales = call.x_scales + row * ((Width + kScaleWidth - 1) / kScaleWidth);
#pragma unroll
  for (int first = 0; first < kPasses; first += kShared) {
    const Vector(&own)[kShared] = vectors[first / kShared];
    const float scale = quant::scale_for<Fp8>(quant::max_of_team<kTeam>(Vector::amax(own), 0));
    if (threadIdx.x % kTeam == 0 && column(first) < Width) scales[column(first) / kScaleWidth] = scale;
    const float factor = 1.0f / scale;
#pragma unroll
    for (int i = 0; i < kShared; ++i) {
      if (column(first + i) < Width) own[i].store(q + column(first + i), factor);
    }
  }
}

}  // namespace tilesweep::moe
