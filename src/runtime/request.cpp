#include "runtime/request.h"

#include <cstring>

namespace tilesweep {
namespace {

static_assert(TILESWEEP_HIP == static_cast<int>(Backend::hip) &&
              TILESWEEP_CPU == static_cast<int>(Backend::cpu));
static_assert(TILESWEEP_FP16 == static_cast<int>(DType::fp16) &&
              TILESWEEP_INT8 == static_cast<int>(DType::int8));
static_assert(TILESWEEP_ROW_SCALED == static_cast<int>(Scaling::row) &&
              TILESWEEP_BLOCK_SCALED == static_cast<int>(Scaling::block));
static_assert(TILESWEEP_MAX_WORKSPACE_BYTES == kMaxWorkspaceBytes);

// The copy engine takes strides below 2^40 bytes.
constexpr std::int64_t kMaxStride = std::int64_t{1} << 38;

[[noreturn]] void throw_out_of_range(const char* field, std::int64_t value, std::int64_t low,
                                     std::int64_t high) {
  throw UsageError("{} is {}, but must be from {} to {}", field, value, low, high);
}

std::int64_t in_range(const char* field, std::int64_t value, std::int64_t low, std::int64_t high) {
  if (value < low || value > high) throw_out_of_range(field, value, low, high);
  return value;
}

std::int64_t stride_of(const char* field, std::int64_t stride, std::int64_t width) {
  return stride == 0 ? width : in_range(field, stride, width, kMaxStride);
}

bool is_aligned(const void* pointer, unsigned bytes) {
  return (reinterpret_cast<std::uintptr_t>(pointer) & (bytes - 1)) == 0;
}

void check_pointer(const char* field, const void* pointer, int element_bytes, bool required) {
  if (required && pointer == nullptr) throw UsageError("{} is null", field);
  if (!is_aligned(pointer, element_bytes))
    throw UsageError("{} is not aligned to its {}-byte elements", field, element_bytes);
}

// A caller that was built with an earlier header passes a shorter struct. The fields that it lacks are zero.
template <typename Args>
Args read_struct(const Args* given, std::size_t first_size = sizeof(Args)) {
  if (given == nullptr) throw UsageError("args is null");
  if (given->size == sizeof(Args)) return *given;
  if (given->size != first_size)
    throw UsageError("args->size is {}, but this library takes {}", given->size, sizeof(Args));
  Args args{};
  std::memcpy(&args, given, first_size);
  return args;
}

Backend backend_of(std::int32_t backend) {
  return static_cast<Backend>(in_range("backend", backend, TILESWEEP_CUDA, TILESWEEP_CPU));
}

const Family* family_computing(const Operation& operation) {
  for (const Family& family : bundled_families()) {
    if (family.operation == operation) return &family;
  }
  throw UsageError("a grouped product takes block scales or none, not row scales");
}

}  // namespace

Request read_request(const tilesweep_gemm_args* given, Pointers pointers) {
  const tilesweep_gemm_args args = read_struct(given, offsetof(tilesweep_gemm_args, workspace));
  const Backend backend = backend_of(args.backend);
  const Operation operation{.scaling = static_cast<Scaling>(in_range(
                                "scaling", args.scaling, TILESWEEP_UNSCALED, TILESWEEP_BLOCK_SCALED)),
                            .grouped = in_range("groups", args.groups, 0, kMaxExtent) > 0};
  const Request request{
      family_computing(operation),
      backend,
      {.m = in_range("m", args.m, 0, kMaxExtent),
       .n = in_range("n", args.n, 0, kMaxExtent),
       .k = in_range("k", args.k, 1, kMaxExtent),
       .groups = operation.grouped ? args.groups : 1,
       .lda = stride_of("lda", args.lda, args.k),
       .ldw = stride_of("ldw", args.ldw, args.k),
       .ldd = stride_of("ldd", args.ldd, args.n),
       .dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP16)),
       .bias = args.bias != nullptr,
       .a_scale_per_row = args.a_scale_per_tensor == 0,
       .w_scale_per_row = args.w_scale_per_tensor == 0,
       .inputs_aligned = is_aligned(args.a, 16) && is_aligned(args.w, 16),
       .output_aligned = is_aligned(args.d, 16),
       // No real bias lies at an odd address, so there it only says that the call has one.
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

  const bool scaled = operation.scaling != Scaling::none;
  if (!scaled && (args.a_scale != nullptr || args.w_scale != nullptr))
    throw UsageError("scales are given, but scaling is TILESWEEP_UNSCALED");
  if (operation.scaling != Scaling::row && (args.a_scale_per_tensor | args.w_scale_per_tensor) != 0) {
    throw UsageError("a scale per tensor needs TILESWEEP_ROW_SCALED");
  }
  if (!operation.grouped && args.offsets != nullptr) throw UsageError("offsets are given, but groups is 0");
  if (operation.grouped && args.bias != nullptr) throw UsageError("a grouped product takes no bias");
  const bool required = pointers == Pointers::required && !request.empty();
  check_pointer("a", args.a, scaled ? 1 : 2, required);
  check_pointer("w", args.w, scaled ? 1 : 2, required);
  check_pointer("d", args.d, 2, required);
  check_pointer("bias", args.bias, pointers == Pointers::required ? 2 : 1, false);
  check_pointer("a_scale", args.a_scale, 4, required && scaled);
  check_pointer("w_scale", args.w_scale, 4, required && scaled);
  check_pointer("offsets", args.offsets, 4, required && operation.grouped);
  if (!is_aligned(args.workspace, 256)) throw UsageError("workspace is not at a multiple of 256 bytes");
  if (required && (args.d == args.a || args.d == args.w)) throw UsageError("d is also an input");
  return request;
}

Request read_request(const tilesweep_quantize_args* given, Pointers pointers) {
  const tilesweep_quantize_args args = read_struct(given);
  const Backend backend = backend_of(args.backend);
  if (args.group_size != 0 && args.group_size != kScaleBlock) {
    throw UsageError("group_size is {}, but must be 0 or {}", args.group_size, kScaleBlock);
  }
  const Request request{
      family_computing({.quantize = true}),
      backend,
      {.m = in_range("m", args.m, 0, kMaxExtent),
       .n = args.group_size == 0 ? 1 : kScaleBlock,
       .k = in_range("k", args.k, 1, kMaxExtent),
       .lda = stride_of("ldx", args.ldx, args.k),
       .ldw = args.k,
       .ldd = stride_of("ldq", args.ldq, args.k),
       .dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP32)),
       .quantized = static_cast<DType>(in_range("q_dtype", args.q_dtype, TILESWEEP_FP8, TILESWEEP_INT8)),
       .inputs_aligned = is_aligned(args.x, 16),
       .output_aligned = is_aligned(args.q, 16)},
      {.a = args.x, .d = args.q, .d_scale = args.scale}};
  const bool required = pointers == Pointers::required && !request.empty();
  check_pointer("x", args.x, dtype_bytes(request.call.dtype), required);
  check_pointer("q", args.q, 1, required);
  check_pointer("scale", args.scale, 4, required);
  if (required && args.q == args.x) throw UsageError("q is also the input");
  return request;
}

}  // namespace tilesweep
