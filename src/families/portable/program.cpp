#include "families/portable/program.h"

#include "device/kernel_source.h"
#include "families/gemm_traits.h"

namespace tilesweep::portable {

Program write_program(const Tiling& tiling, const GemmFormat& format, const Call& call) {
  const Variant variant = variant_of(tiling, format, rows_aligned(format, call));
  const std::initializer_list<std::pair<const char*, int>> macros{
      {"BLOCK_M", variant.block_m},
      {"BLOCK_N", variant.block_n},
      {"SLICES", variant.slices},
      {"STAGES", variant.stages},
      {"WARPS", variant.warps},
      {"WARPS_K", variant.warps_k},
      {"ALIGNED", variant.aligned},
      {"FOUR_BIT", format.is_four_bit()},
      {"CLUSTERED", Partition(tiling, call).splits > 1},
      {"LAUNCH_CONTROL", tiling.dynamic},
      {"STORE_QUADS", call.output_aligned && (call.ldd | call.n) % 4 == 0}};
  std::string text = gemm_traits_macro(format, call);
  for (const auto& [name, value] : macros) text += fmt::format("#define TS_{} {}\n", name, value);
  return {text + kernel_source(kSourceFile), "tilesweep_gemm_portable"};
}

}  // namespace tilesweep::portable
