#include "families/gemm/operation.h"

#include "families/cublaslt/matmul.h"
#include "families/gemm/packing.h"
#include "families/vendor.h"

namespace tilesweep {
namespace {

static_assert(kFp8Block == kScaleBlock);

const char* inputs_text(const GemmFormat& format) {
  if (format.packed == four_bit::Format::int4) return "INT4 weights with a scale for each group";
  if (format.packed == four_bit::Format::mxfp4) return "MXFP4 weights";
  if (format.packed == four_bit::Format::nvfp4) return "NVFP4 weights";
  if (format.block_scaled()) return "FP8 with a scale for each 128 columns";
  return format.row_scaled() ? "FP8 with a scale for each row" : "bf16 or fp16";
}

KeyField int4_group_field() {
  std::vector<std::string> sizes;
  sizes.reserve(kInt4Groups.size() + 1);
  for (const int size : kInt4Groups) sizes.push_back(std::to_string(size));
  sizes.emplace_back(kWholeRow);
  return KeyField::option(kFieldGroupSize, std::move(sizes));
}

// W, its rows' scales, and the standard form from which the reference makes both.
std::vector<Operand> four_bit_operands(const GemmFormat& format, const Call& call) {
  using enum Operand::Role;
  const four_bit::Weights w = weights_of(format, call);
  const bool is_int4 = format.packed == four_bit::Format::int4;
  const std::int64_t rows = call.groups * call.n;
  const Extent panels =
      Extent::dense(call.groups * w.matrix_panels(), w.layout.panel_bytes(call.k), DType::int8);
  const Extent row_scales = Extent::dense(1, rows, DType::fp32);
  std::vector<Operand> all{
      {"W", weight, bind_to<&Operands::w>, panels, true, {}, w.layout},
      {"W values", scratch, nullptr, Extent::dense(rows, call.k, is_int4 ? call.dtype : DType::bf16)},
      {"codes", scratch, nullptr, Extent::dense(rows, call.k, DType::int8)},
      {"scales", scratch, nullptr, Extent::dense(rows, w.row_groups(), is_int4 ? call.dtype : DType::int8)}};
  if (w.layout.zero_points)
    all.push_back({"zeros", scratch, nullptr, Extent::dense(rows, w.row_groups(), DType::int8)});
  if (!is_int4) all.push_back({"row scales", scale, bind_to<&Operands::w_scale>, row_scales, true});
  if (format.packed == four_bit::Format::nvfp4)
    all.push_back({"global scales", scratch, nullptr, row_scales});
  return all;
}

Operation::Traits gemm_traits(const GemmFormat& format, const std::vector<DType>& dtypes) {
  std::vector<KeyField> fields{
      {kFieldN}, {kFieldK}, KeyField::dtype(dtypes), KeyField::option(kFieldBias, {"false", "true"})};
  if (format.grouped) fields.push_back({.name = kFieldGroups, .default_value = "8"});
  if (format.packed == four_bit::Format::int4)
    fields.insert(fields.end(), {int4_group_field(), KeyField::option(kFieldZeroPoints, {"false", "true"})});
  return {.summary = fmt::format("{}{}", inputs_text(format), format.grouped ? ", in groups (experts)" : ""),
          .fields = KeyFields(std::move(fields)),
          .fixed_dtype = format.input,
          .is_product = true,
          .has_tile_steps = !format.grouped,  // Each group has tiles of its own, and the routing varies.
          .vendor_algorithms = format.is_fp8() ? 16 : 1};
}

}  // namespace

GemmOperation::GemmOperation(const GemmFormat& format, const std::vector<DType>& dtypes)
    : Operation(gemm_traits(format, dtypes)), format_(format), reference_(format) {}

void GemmOperation::set_dense_strides(Call& call) const {
  call.lda = call.ldw = call.k;
  call.ldd = call.n;
}

std::vector<Operand> GemmOperation::operands(const Call& call) const {
  using enum Operand::Role;
  const DType input = format_.input_dtype(call);
  const std::int64_t w_rows = call.groups * call.n;
  std::vector<Operand> all{
      {"A", activation, bind_to<&Operands::a>, {call.m, call.k, call.lda, input, call.inputs_aligned}},
      {"W", weight, bind_to<&Operands::w>, {w_rows, call.k, call.ldw, input, call.inputs_aligned}, true},
      {"D", output, bind_to<&Operands::d>, {call.m, call.n, call.ldd, call.dtype, call.output_aligned}}};
  if (format_.is_four_bit()) {
    const std::vector<Operand> weights = four_bit_operands(format_, call);
    all.insert(all.erase(all.begin() + 1), weights.begin(), weights.end());
  }
  if (call.bias)
    all.push_back({"bias", bias, bind_to<&Operands::bias>, Extent::dense(1, call.n, call.dtype)});
  if (format_.grouped) all.push_back({"offsets", group_ends, bind_to<&Operands::offsets>});
  if (!format_.scale) return all;

  const int width = format_.scale_block;
  const ScaleBlock a_block{width != 0 || call.a_scale_per_row ? 1 : 0, width};
  const ScaleBlock w_block{width != 0 ? width : call.w_scale_per_row ? 1 : 0, width};
  const auto scales = [&](std::int64_t groups, std::int64_t rows, const ScaleBlock& block) {
    return Extent::dense(block.rows == 0 ? 1 : groups * ceil_div(rows, block.rows),
                         block.columns == 0 ? 1 : ceil_div(call.k, block.columns), *format_.scale);
  };
  all.push_back({"A scale", scale, bind_to<&Operands::a_scale>, scales(1, call.m, a_block), false, a_block});
  all.push_back(
      {"W scale", scale, bind_to<&Operands::w_scale>, scales(call.groups, call.n, w_block), true, w_block});
  return all;
}

Work GemmOperation::work(const Call& call) const {
  return {Operation::work(call).bytes,
          2 * static_cast<double>(call.m) * static_cast<double>(call.n) * static_cast<double>(call.k),
          dtype_bits(format_.input_dtype(call))};
}

bool GemmOperation::takes(Inputs inputs) const {
  switch (inputs) {
    case Inputs::unscaled:
      return !format_.scale && !format_.is_four_bit();
    case Inputs::fp8:
      return format_.is_fp8();
    case Inputs::fp8_row_scaled:
      return format_.is_fp8() && format_.row_scaled();
    case Inputs::fp8_block_scaled:
      return format_.is_fp8() && format_.block_scaled();
    case Inputs::int4:
      return format_.packed == four_bit::Format::int4;
    case Inputs::mxfp4:
      return format_.packed == four_bit::Format::mxfp4;
    case Inputs::nvfp4:
      return format_.packed == four_bit::Format::nvfp4;
    case Inputs::unstated:
      break;
  }
  return true;
}

std::optional<std::string> GemmOperation::why_invalid(const Call& call) const {
  return why_groups_do_not_fit(format_, call);
}

std::vector<Shape> GemmOperation::suite() const {
  if (format_.grouped) return {{8, 4096, 7168, 32}, {128, 4096, 7168, 32}, {1024, 4096, 7168, 32}};
  constexpr std::int64_t kLayers[][2]{{6144, 4096}, {4096, 4096},  {28672, 4096}, {4096, 14336},
                                      {2112, 7168}, {24576, 1536}, {7168, 2048},  {256, 7168},
                                      {5120, 2880}, {128, 2880},   {1280, 8192},  {8192, 1024}};
  std::vector<Shape> shapes;
  for (const auto& [n, k] : kLayers) {
    if (format_.is_fp8() && k % kScaleBlock != 0) continue;
    for (const int m : {1, 16, 48, 128, 200, 512, 1000, 4096}) shapes.push_back({m, n, k});
  }
  return shapes;
}

std::vector<std::unique_ptr<Plan>> GemmOperation::vendor_plans(const DeviceInfo& device, const Call& call,
                                                               int count) const {
  std::vector<std::unique_ptr<Plan>> found;
  if (format_.grouped || format_.is_four_bit() || dtype_bits(call.dtype) != 16) return found;
  if (!call.inputs_aligned || !call.output_aligned || vendor_name(device).empty()) return found;
  try {
    const auto matmul = std::make_shared<cublaslt::Matmul>(format_, call);
    for (const cublaslt::Heuristic& algorithm : matmul->algorithms(cublaslt::Algorithms::all, count))
      found.push_back(cublaslt::make_plan(matmul, algorithm));
  } catch (const DeviceError&) {
    found.clear();  // This release has no such shape or scale mode.
  }
  return found;
}

}  // namespace tilesweep
