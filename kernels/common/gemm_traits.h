// What a GEMM computes, as a type. The Hopper, portable and CPU kernels all take it.
//
// The host defines TS_GEMM_TRAITS as one instance of this template: see src/families/gemm_traits.h.
#pragma once

#include "kernels/common/four_bit.h"
#include "kernels/epilogue/steps.h"

namespace tilesweep {

template <typename InputType, typename BiasType, bool BlockScaled, bool Grouped, typename EpilogueSteps,
          four_bit::Format PackedFormat = four_bit::Format::none, int PackedGroup = four_bit::kRecordK,
          bool ZeroPoints = false, bool Gathered = false>
struct GemmTraits {
  using Input = InputType;  // Of A, and of W once it is unpacked.
  using Bias = BiasType;
  using Epilogue = EpilogueSteps;
  using Output = typename Epilogue::Output;

  static constexpr bool kFp8 = kIsSame<Input, Fp8>;
  static constexpr bool kFourBit = PackedFormat != four_bit::Format::none;
  static constexpr four_bit::Format kFormat = PackedFormat;
  static TS_INLINE constexpr four_bit::Layout packed() { return {PackedFormat, PackedGroup, ZeroPoints}; }
  static constexpr bool kGrouped = Grouped;
  static constexpr bool kGathered = Gathered;  // A's rows, and their scales, are read through an index.
  static constexpr bool kGated = Epilogue::kColumnsPerOutput == 2;
  // Block scales vary along K, so the main loop applies them. Row scales and bias are epilogue steps.
  static constexpr bool kBlockScaled = BlockScaled;
  static constexpr bool kRowScaled = Epilogue::template kHas<epilogue::Scale>;
  // W's rows have scales, and A's may not.
  static constexpr bool kScalesW = kRowScaled || Epilogue::template kHas<epilogue::ScaleByW>;
  static constexpr bool kBias = Epilogue::template kHas<epilogue::AddBias>;
};

}  // namespace tilesweep
