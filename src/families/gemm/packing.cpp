#include "families/gemm/packing.h"

namespace tilesweep {

std::int64_t standard_group(const GemmFormat& format, const Call& call) {
  if (format.packed != four_bit::Format::int4) return format.packed_layout(call).group;
  return call.group_size == 0 ? call.k : call.group_size;
}

std::optional<std::string> why_groups_do_not_fit(const GemmFormat& format, const Call& call) {
  if (!format.is_four_bit() || call.k % standard_group(format, call) == 0) return std::nullopt;
  return fmt::format("K is {}, but must be a multiple of the group size, {}", call.k,
                     standard_group(format, call));
}

four_bit::Weights weights_of(const GemmFormat& format, const Call& call) {
  return {.layout = format.packed_layout(call),
          .matrices = call.groups,
          .n = call.n,
          .k = call.k,
          .group = standard_group(format, call),
          .rows_per_global_scale = 1};
}

std::vector<PackingStep> packing_steps(const four_bit::Weights& weights, Packing direction) {
  constexpr std::string_view kSource = "#include \"kernels/pack_4bit.cu\"";
  const std::int64_t words = weights.panel_records() * four_bit::kCodeWords;
  if (direction == Packing::unpack) return {{{"four_bit::Unpack", kSource}, words}};
  std::vector<PackingStep> steps;
  if (four_bit::has_row_scales(weights.layout.format))
    steps.push_back({{"four_bit::FindRowScales", kSource}, four_bit::kPanelRows});
  steps.push_back({{"four_bit::Pack", kSource}, words});
  return steps;
}

}  // namespace tilesweep
