// Between tilesweep_gemm_args and a Request, and from tilesweep_pack_args to a PackRequest.
#include <algorithm>

#include "families/gemm/gemm.h"
#include "families/gemm/operation.h"
#include "families/gemm/packing.h"

namespace tilesweep {
namespace {

static_assert(TILESWEEP_SILU == static_cast<int>(Activation::silu) &&
              TILESWEEP_GELU_TANH == static_cast<int>(Activation::gelu_tanh) &&
              TILESWEEP_SWIGLUOAI == static_cast<int>(Activation::swigluoai));

// By tilesweep_scaling.
constexpr std::array kScalingFormats{GemmFormat{}, kRowScaledFp8, kBlockScaledFp8, kInt4, kMxfp4, kNvfp4};

// For each tilesweep_scaling, the positions in kGemmFormats of its dense and its grouped family.
constexpr auto kFamilyPositions = [] {
  const auto position = [](const GemmFormat& format) -> std::size_t {
    return std::ranges::find(kGemmFormats, format, [](const auto& entry) { return entry.second; }) -
           kGemmFormats.begin();
  };
  std::array<std::array<std::size_t, 2>, kScalingFormats.size()> positions{};
  for (std::size_t i = 0; i < positions.size(); ++i)
    positions.at(i) = {position(kScalingFormats.at(i)), position(in_groups(kScalingFormats.at(i)))};
  return positions;
}();

// Sets the group size and the zero points of a call that has its K.
template <typename Args>
void read_groups_of_columns(const Args& args, Call& call) {
  if (args.scaling == TILESWEEP_INT4) {
    const int size = args.group_size == 0 ? kInt4Groups.front() : args.group_size;
    const bool is_listed = std::ranges::count(kInt4Groups, size) > 0;
    if (!is_listed && size != call.k)
      throw UsageError("group_size is {}, but must be 32, 64, 128 or K, which is {}", size, call.k);
    call.group_size = is_listed ? size : 0;
    call.zero_points = c_interface::in_range("zero_points", args.zero_points, 0, 1) != 0;
  } else if ((args.group_size | args.zero_points) != 0) {
    throw UsageError("group_size and zero_points need TILESWEEP_INT4");
  }
  if (const auto reason = why_groups_do_not_fit(kScalingFormats[args.scaling], call))
    throw UsageError("{}", *reason);
}

void check_packed(const char* field, const void* pointer, bool required) {
  c_interface::check_pointer(field, pointer, 1, required);
  if (!c_interface::is_aligned(pointer, 16)) throw UsageError("{} is not at a multiple of 16 bytes", field);
}

std::int64_t rows_per_global_scale(const tilesweep_pack_args& args, const Call& call) {
  if (args.global_scale == nullptr) return 1;
  if (args.scaling != TILESWEEP_NVFP4) throw UsageError("global_scale needs TILESWEEP_NVFP4");
  const std::int64_t rows = call.groups * call.n;
  const std::int64_t count = args.global_scale_count;
  if (count != 1 && count != call.groups && count != rows) {
    throw UsageError("global_scale_count is {}, but must be 1, the {} matrices or their {} rows", count,
                     call.groups, rows);
  }
  return rows == 0 ? 1 : rows / count;
}

}  // namespace

PackRequest read_request(const tilesweep_pack_args* given, Pointers pointers) {
  using namespace c_interface;
  const tilesweep_pack_args args = read_struct(given);
  const GemmFormat& format =
      kScalingFormats[in_range("scaling", args.scaling, TILESWEEP_INT4, TILESWEEP_NVFP4)];
  in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP16);
  Call call{.n = in_range("n", args.n, 0, kMaxExtent),
            .k = in_range("k", args.k, 1, kMaxExtent),
            .groups = std::max<std::int64_t>(in_range("groups", args.groups, 0, kMaxExtent), 1)};
  read_groups_of_columns(args, call);
  constexpr std::int64_t kMostWeights = std::int64_t{1} << 48;
  if (call.groups * call.n > kMostWeights / call.k) throw UsageError("W has more than 2^48 elements");

  PackRequest request{backend_of(args.backend), weights_of(format, call)};
  if (pointers == Pointers::ignored) return request;
  const bool has_rows = call.n > 0;
  const bool has_row_scales = four_bit::has_row_scales(format.packed);
  if (args.zeros != nullptr && !call.zero_points) throw UsageError("zeros are given, but zero_points is 0");
  if (args.row_scales != nullptr && !has_row_scales) throw UsageError("INT4 has no row_scales");
  check_pointer("codes", args.codes, 1, has_rows);
  check_pointer("scales", args.scales, request.weights.layout.scale_bytes(), has_rows);
  check_pointer("zeros", args.zeros, 1, has_rows && call.zero_points);
  check_pointer("global_scale", args.global_scale, 4, false);
  check_pointer("row_scales", args.row_scales, 4, has_rows && has_row_scales);
  check_packed("packed", args.packed, has_rows);
  if (has_rows && args.packed == args.codes) throw UsageError("packed is also codes");

  four_bit::Weights& weights = request.weights;
  weights.codes = args.codes;
  weights.scales = args.scales;
  weights.zeros = args.zeros;
  weights.global_scales = args.global_scale;
  weights.rows_per_global_scale = rows_per_global_scale(args, call);
  weights.packed = static_cast<u8*>(args.packed);
  weights.row_scales = args.row_scales;
  return request;
}

Request read_request(const tilesweep_gemm_args* given, Pointers pointers) {
  using namespace c_interface;
  const tilesweep_gemm_args args = read_struct(
      given, {offsetof(tilesweep_gemm_args, workspace), offsetof(tilesweep_gemm_args, group_size)});
  const Backend backend = backend_of(args.backend);
  const auto scaling = in_range("scaling", args.scaling, TILESWEEP_UNSCALED, TILESWEEP_NVFP4);
  const GemmFormat& format = kScalingFormats[scaling];
  const bool grouped = in_range("groups", args.groups, 0, kMaxExtent) > 0;
  const std::size_t position = kFamilyPositions[scaling][grouped ? 1 : 0];
  const auto activation = static_cast<Activation>(
      in_range("activation", args.activation, TILESWEEP_NO_ACTIVATION, TILESWEEP_SWIGLUOAI));
  const bool gated = activation != Activation::none;
  if (gated && args.n % 2 != 0) throw UsageError("n is {}, but an activation needs it even", args.n);
  Request request{
      &gemm_families()[position],
      backend,
      {.m = in_range("m", args.m, 0, kMaxExtent),
       .n = in_range("n", args.n, 0, kMaxExtent),
       .k = in_range("k", args.k, 1, kMaxExtent),
       .groups = grouped ? args.groups : 1,
       .lda = stride_of("lda", args.lda, args.k),
       .ldw = stride_of("ldw", args.ldw, args.k),
       .ldd = stride_of("ldd", args.ldd, gated ? args.n / 2 : args.n),
       .dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP16)),
       .bias = args.bias != nullptr,
       .a_scale_per_row = args.a_scale_per_tensor == 0,
       .w_scale_per_row = args.w_scale_per_tensor == 0,
       .inputs_aligned = is_aligned(args.a, 16) && (format.is_four_bit() || is_aligned(args.w, 16)),
       .output_aligned = is_aligned(args.d, 16),
       // An odd address is no real bias, but a placeholder in a call whose pointers are not followed.
       .bias_aligned = is_aligned(args.bias, 16) || !is_aligned(args.bias, 2),
       .activation = activation},
      {.a = args.a,
       .w = args.w,
       .d = args.d,
       .bias = args.bias,
       .a_scale = args.a_scale,
       .w_scale = args.w_scale,
       .offsets = args.offsets,
       .workspace = args.workspace,
       .constant_weights = args.constant_weights != 0},
      args.workspace == nullptr ? 0 : args.workspace_bytes};

  read_groups_of_columns(args, request.call);

  const bool scaled = format.scale.has_value();
  const bool scales_w = scaled || four_bit::has_row_scales(format.packed);
  if (format.is_four_bit()) {
    if (args.ldw != 0) throw UsageError("ldw must be 0 for packed weights");
    if (args.a_scale != nullptr) throw UsageError("a_scale is given, but with 4-bit weights A has no scales");
    if (!scales_w && args.w_scale != nullptr)
      throw UsageError("w_scale is given, but INT4's scales are in w");
    if (pointers == Pointers::required) check_packed("w", args.w, false);
  } else if (!scaled && (args.a_scale != nullptr || args.w_scale != nullptr))
    throw UsageError("scales are given, but scaling is TILESWEEP_UNSCALED");
  if (scaling != TILESWEEP_ROW_SCALED && (args.a_scale_per_tensor | args.w_scale_per_tensor) != 0) {
    throw UsageError("a scale per tensor needs TILESWEEP_ROW_SCALED");
  }
  if (!grouped && args.offsets != nullptr) throw UsageError("offsets are given, but groups is 0");
  const bool required = pointers == Pointers::required && !request.empty();
  check_pointer("a", args.a, scaled ? 1 : 2, required);
  check_pointer("w", args.w, scaled ? 1 : 2, required);
  check_pointer("d", args.d, 2, required);
  check_pointer("bias", args.bias, pointers == Pointers::required ? 2 : 1, false);
  check_pointer("a_scale", args.a_scale, 4, required && scaled);
  check_pointer("w_scale", args.w_scale, 4, required && scales_w);
  check_pointer("offsets", args.offsets, 4, required && grouped);
  if (!is_aligned(args.workspace, 256)) throw UsageError("workspace is not at a multiple of 256 bytes");
  if (required && (args.d == args.a || args.d == args.w)) throw UsageError("d is also an input");
  return request;
}

std::optional<EntryArguments> GemmOperation::entry_arguments(const Request& request) const {
  const Call& call = request.call;
  const Operands& operands = request.operands;
  if (call.top_k > 0) return std::nullopt;  // Only tilesweep_moe makes these.
  GemmFormat dense = format_;
  dense.grouped = false;
  const auto scaling = static_cast<int>(std::ranges::find(kScalingFormats, dense) - kScalingFormats.begin());
  const auto group_size = scaling == TILESWEEP_INT4 ? static_cast<int>(standard_group(format_, call)) : 0;
  return tilesweep_gemm_args{.size = sizeof(tilesweep_gemm_args),
                             .backend = static_cast<int>(request.backend),
                             .dtype = static_cast<int>(call.dtype),
                             .scaling = scaling,
                             .groups = format_.grouped ? static_cast<int>(call.groups) : 0,
                             .m = call.m,
                             .n = call.n,
                             .k = call.k,
                             .a = operands.a,
                             .w = operands.w,
                             .d = operands.d,
                             .bias = call.bias ? operands.bias : nullptr,
                             .a_scale = operands.a_scale,
                             .w_scale = operands.w_scale,
                             .offsets = operands.offsets,
                             .workspace = operands.workspace,
                             .workspace_bytes = request.workspace_bytes,
                             .group_size = group_size,
                             .zero_points = call.zero_points ? 1 : 0,
                             .activation = static_cast<int>(call.activation)};
}

}  // namespace tilesweep
