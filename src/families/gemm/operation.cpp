#include "families/gemm/operation.h"

#include <algorithm>
#include <cmath>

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

Operation::Traits gemm_traits(const GemmFormat& format, const std::vector<DType>& dtypes, Fusion fusion) {
  std::vector<KeyField> fields{
      {kFieldN}, {kFieldK}, KeyField::dtype(dtypes), KeyField::option(kFieldBias, {"false", "true"})};
  if (format.grouped) fields.push_back({.name = kFieldGroups, .default_value = "8"});
  if (format.packed == four_bit::Format::int4)
    fields.insert(fields.end(), {int4_group_field(), KeyField::option(kFieldZeroPoints, {"false", "true"})});
  if (fusion == Fusion::supported) {
    fields.push_back(KeyField::option(kFieldActivation, {kActivationNames.begin(), kActivationNames.end()}));
    if (format.grouped) fields.push_back({.name = kFieldTopK, .default_value = "0", .optional = true});
  }
  return {.summary = fmt::format("{}{}", inputs_text(format), format.grouped ? ", in groups (experts)" : ""),
          .fields = KeyFields(std::move(fields)),
          .fixed_dtype = format.input,
          .is_product = true,
          .has_tile_steps = !format.grouped,  // Each group has tiles of its own, and the routing varies.
          .vendor_algorithms = format.is_fp8() ? 16 : 1};
}

// The part of the experts that a uniform router is expected to leave without a token.
double idle_experts(const Call& call) {
  if (call.top_k == 0) return 0;
  const double missed = std::max(0.0, 1 - call.top_k / static_cast<double>(call.groups));
  return std::pow(missed, static_cast<double>(call.m) / call.top_k);
}

}  // namespace

GemmOperation::GemmOperation(const GemmFormat& format, const std::vector<DType>& dtypes, Fusion fusion)
    : Operation(gemm_traits(format, dtypes, fusion)), format_(format), reference_(format) {}

void GemmOperation::set_dense_strides(Call& call) const {
  call.lda = call.ldw = call.k;
  call.ldd = call.output_columns();
}

std::vector<Operand> GemmOperation::operands(const Call& call) const {
  using enum Operand::Role;
  const DType input = format_.input_dtype(call);
  const std::int64_t w_rows = call.groups * call.n;
  const std::int64_t a_rows = call.gathered() ? ceil_div(call.m, call.top_k) : call.m;
  const Extent d{call.m, call.output_columns(), call.ldd, call.dtype, call.output_aligned};
  std::vector<Operand> all{
      {"A", activation, bind_to<&Operands::a>, {a_rows, call.k, call.lda, input, call.inputs_aligned}},
      {"W", weight, bind_to<&Operands::w>, {w_rows, call.k, call.ldw, input, call.inputs_aligned}, true},
      {"D", output, bind_to<&Operands::d>, d}};
  if (format_.is_four_bit()) {
    const std::vector<Operand> weights = four_bit_operands(format_, call);
    all.insert(all.erase(all.begin() + 1), weights.begin(), weights.end());
  }
  if (call.bias)
    all.push_back({"bias", bias, bind_to<&Operands::bias>, Extent::dense(call.groups, call.n, call.dtype)});
  if (format_.grouped) all.push_back({"offsets", group_ends, bind_to<&Operands::offsets>});
  if (call.gathered()) all.push_back({"A rows", gathered_rows, bind_to<&Operands::a_rows>});
  if (call.gated())
    all.push_back({"accumulators", scratch, nullptr, Extent::dense(call.m, call.n, DType::fp32)});
  if (!format_.scale) return all;

  const int width = format_.scale_block;
  const ScaleBlock a_block{width != 0 || call.a_scale_per_row ? 1 : 0, width};
  const ScaleBlock w_block{width != 0 ? width : call.w_scale_per_row ? 1 : 0, width};
  const auto scales = [&](std::int64_t groups, std::int64_t rows, const ScaleBlock& block) {
    return Extent::dense(groups * (block.rows == 0 ? 1 : ceil_div(rows, block.rows)),
                         block.columns == 0 ? 1 : ceil_div(call.k, block.columns), *format_.scale);
  };
  all.push_back({"A scale", scale, bind_to<&Operands::a_scale>, scales(1, a_rows, a_block), false, a_block});
  all.push_back(
      {"W scale", scale, bind_to<&Operands::w_scale>, scales(call.groups, call.n, w_block), true, w_block});
  return all;
}

Work GemmOperation::work(const Call& call) const {
  const double all_weights = operands(call).at(1).extent.approximate_bytes();
  return {Operation::work(call).bytes - idle_experts(call) * all_weights,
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
  // The library cannot tell the two spellings apart, and looks for the number.
  if (format_.packed == four_bit::Format::int4 && call.group_size == 0 &&
      std::ranges::count(kInt4Groups, call.k) > 0)
    return fmt::format("K is {0}, so write group_size={0}", call.k);
  if (call.gated() && call.n % 2 != 0) return fmt::format("N is {}, but an activation needs it even", call.n);
  return why_groups_do_not_fit(format_, call);
}

std::variant<Shape, std::string> GemmOperation::shape_at(const ModelLayer& layer) const {
  Shape shape = layer.shape;
  if (!fields().has(kFieldActivation)) return shape;
  if (layer.experts) {
    // Experts that tilesweep_moe cannot run are plain grouped products.
    if (layer.experts->activation.empty() || layer.experts->per_token == 0) return shape;
    shape.family += fmt::format(" {}={}", kFieldTopK, layer.experts->per_token);
    shape.bias = layer.experts->bias;
  }
  if (!layer.activation.empty()) shape.family += fmt::format(" {}={}", kFieldActivation, layer.activation);
  return shape;
}

std::vector<Shape> GemmOperation::suite() const {
  if (format_ == in_groups(kMxfp4)) {  // The experts of gpt-oss-20b.
    std::vector<Shape> shapes;
    for (const int n : {5760, 2880}) {
      for (const int m : {1, 8, 128, 1024}) shapes.push_back({m, n, 2880, 32});
    }
    return shapes;
  }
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
  if (format_.grouped || format_.is_four_bit() || call.gated() || dtype_bits(call.dtype) != 16) return found;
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
