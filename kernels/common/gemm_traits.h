// What a GEMM computes, as a type. The Hopper, portable and CPU kernels all take it.
//
// The host defines TS_GEMM_TRAITS as one instance of this template: see src/families/gemm_traits.h.
#pragma once

#include "kernels/epilogue/steps.h"

namespace tilesweep {

template <typename InputType, typename BiasType, bool BlockScaled, bool Grouped, typename EpilogueSteps>
struct GemmTraits {
  using Input = InputType;  // Of A and W.
  using Bias = BiasType;
  using Epilogue = EpilogueSteps;
  using Output = typename Epilogue::Output;

  static constexpr bool kFp8 = kIsSame<Input, Fp8>;
  static constexpr bool kGrouped = Grouped;
  // Block scales vary along K, so the main loop applies them. Row scales and bias are epilogue steps.
  static constexpr bool kBlockScaled = BlockScaled;
  static constexpr bool kRowScaled = Epilogue::template kHas<epilogue::Scale>;
  static constexpr bool kBias = Epilogue::template kHas<epilogue::AddBias>;
};

}  // namespace tilesweep
