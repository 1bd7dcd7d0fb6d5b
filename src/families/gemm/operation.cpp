#include "families/gemm/operation.h"

#include "families/cublaslt/matmul.h"
#include "families/vendor.h"

namespace tilesweep {
namespace {

static_assert(kFp8Block == kScaleBlock);

Operation::Traits gemm_traits(const GemmFormat& format, const std::vector<DType>& dtypes) {
  std::vector<KeyField> fields{
      {kFieldN}, {kFieldK}, KeyField::dtype(dtypes), KeyField::option(kFieldBias, {"false", "true"})};
  if (format.grouped) fields.push_back({.name = kFieldGroups, .default_value = "8"});
  const char* const inputs = format.block_scaled() ? "FP8 with a scale for each 128 columns"
                             : format.row_scaled() ? "FP8 with a scale for each row"
                                                   : "bf16 or fp16";
  return {.summary = fmt::format("{}{}", inputs, format.grouped ? ", in groups (experts)" : ""),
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
      return !format_.scale;
    case Inputs::fp8:
      return format_.is_fp8();
    case Inputs::fp8_row_scaled:
      return format_.is_fp8() && format_.row_scaled();
    case Inputs::fp8_block_scaled:
      return format_.is_fp8() && format_.block_scaled();
    case Inputs::unstated:
      break;
  }
  return true;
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
  if (format_.grouped || dtype_bits(call.dtype) != 16) return found;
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
