// Between tilesweep_gemm_args and a Request.
#include <algorithm>

#include "families/gemm/gemm.h"
#include "families/gemm/operation.h"

namespace tilesweep {
namespace {

// By tilesweep_scaling.
constexpr std::array kScalingFormats{GemmFormat{}, kRowScaledFp8, kBlockScaledFp8};

// For each tilesweep_scaling, the positions in kGemmFormats of its dense and its grouped family. One that
// does not exist is past the end.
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

}  // namespace

Request read_request(const tilesweep_gemm_args* given, Pointers pointers) {
  using namespace c_interface;
  const tilesweep_gemm_args args = read_struct(given, offsetof(tilesweep_gemm_args, workspace));
  const Backend backend = backend_of(args.backend);
  const auto scaling = in_range("scaling", args.scaling, TILESWEEP_UNSCALED, TILESWEEP_BLOCK_SCALED);
  const bool grouped = in_range("groups", args.groups, 0, kMaxExtent) > 0;
  const std::size_t position = kFamilyPositions[scaling][grouped ? 1 : 0];
  if (position == kGemmFormats.size())
    throw UsageError("a grouped product takes block scales or none, not row scales");
  const Request request{
      &gemm_families()[position],
      backend,
      {.m = in_range("m", args.m, 0, kMaxExtent),
       .n = in_range("n", args.n, 0, kMaxExtent),
       .k = in_range("k", args.k, 1, kMaxExtent),
       .groups = grouped ? args.groups : 1,
       .lda = stride_of("lda", args.lda, args.k),
       .ldw = stride_of("ldw", args.ldw, args.k),
       .ldd = stride_of("ldd", args.ldd, args.n),
       .dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP16)),
       .bias = args.bias != nullptr,
       .a_scale_per_row = args.a_scale_per_tensor == 0,
       .w_scale_per_row = args.w_scale_per_tensor == 0,
       .inputs_aligned = is_aligned(args.a, 16) && is_aligned(args.w, 16),
       .output_aligned = is_aligned(args.d, 16),
       // An odd address is no real bias, but a placeholder in a call whose pointers are not followed.
       .bias_aligned = is_aligned(args.bias, 16) || !is_aligned(args.bias, 2)},
      {.a = args.a,
       .w = args.w,
       .d = args.d,
       .bias = args.bias,
       .a_scale = args.a_scale,
       .w_scale = args.w_scale,
       .offsets = args.offsets,
       .workspace = args.workspace},
      args.workspace == nullptr ? 0 : args.workspace_bytes};

  const bool scaled = scaling != TILESWEEP_UNSCALED;
  if (!scaled && (args.a_scale != nullptr || args.w_scale != nullptr))
    throw UsageError("scales are given, but scaling is TILESWEEP_UNSCALED");
  if (scaling != TILESWEEP_ROW_SCALED && (args.a_scale_per_tensor | args.w_scale_per_tensor) != 0) {
    throw UsageError("a scale per tensor needs TILESWEEP_ROW_SCALED");
  }
  if (!grouped && args.offsets != nullptr) throw UsageError("offsets are given, but groups is 0");
  if (grouped && args.bias != nullptr) throw UsageError("a grouped product takes no bias");
  const bool required = pointers == Pointers::required && !request.empty();
  check_pointer("a", args.a, scaled ? 1 : 2, required);
  check_pointer("w", args.w, scaled ? 1 : 2, required);
  check_pointer("d", args.d, 2, required);
  check_pointer("bias", args.bias, pointers == Pointers::required ? 2 : 1, false);
  check_pointer("a_scale", args.a_scale, 4, required && scaled);
  check_pointer("w_scale", args.w_scale, 4, required && scaled);
  check_pointer("offsets", args.offsets, 4, required && grouped);
  if (!is_aligned(args.workspace, 256)) throw UsageError("workspace is not at a multiple of 256 bytes");
  if (required && (args.d == args.a || args.d == args.w)) throw UsageError("d is also an input");
  return request;
}

std::optional<EntryArguments> GemmOperation::entry_arguments(const Request& request) const {
  const Call& call = request.call;
  const Operands& operands = request.operands;
  return tilesweep_gemm_args{.size = sizeof(tilesweep_gemm_args),
                             .backend = static_cast<int>(request.backend),
                             .dtype = static_cast<int>(call.dtype),
                             .scaling = format_.block_scaled() ? TILESWEEP_BLOCK_SCALED
                                        : format_.row_scaled() ? TILESWEEP_ROW_SCALED
                                                               : TILESWEEP_UNSCALED,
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
                             .workspace_bytes = request.workspace_bytes};
}

}  // namespace tilesweep
