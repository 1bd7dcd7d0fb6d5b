// From tilesweep_moe_args to a LayerRequest, and where the arrays between the kernels lie in the workspace.
#include <utility>

#include "families/gemm/format.h"
#include "families/kernel.h"
#include "families/moe/layer.h"
#include "families/moe/plan.h"
#include "support/arithmetic.h"

namespace tilesweep::moe {
namespace {

// Keeps every size within 64 bits.
constexpr std::int64_t kMaxWidth = std::int64_t{1} << 24;

Layer read_layer(const tilesweep_moe_args& args) {
  using namespace c_interface;
  in_range("scaling", args.scaling, TILESWEEP_UNSCALED, TILESWEEP_NVFP4);
  in_range("intermediate", args.intermediate, 1, kMaxWidth);
  const auto dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP16));
  const auto top_k = static_cast<int>(in_range("top_k", args.top_k, 1, kMaxExperts));
  const std::int64_t hidden = in_range("hidden", args.hidden, 1, kMaxWidth);
  const auto rows_aligned = [&](const char* field, const void* pointer, std::int64_t stride) {
    return (stride_of(field, stride, hidden) | hidden) % 8 == 0 && is_aligned(pointer, 16);
  };
  Layer layer{.backend = backend_of(args.backend),
              .tokens = in_range("tokens", args.tokens, 0, kMaxExtent / top_k),
              .hidden = hidden,
              .experts = static_cast<int>(in_range("experts", args.experts, 1, kMaxExperts)),
              .top_k = top_k,
              .dtype = dtype,
              .weight_dtype = args.weights_are_fp32 != 0 ? DType::fp32 : dtype,
              .ids_are_int64 = args.ids_are_int64 != 0,
              .x_aligned = rows_aligned("ldx", args.x, args.ldx),
              .y_aligned = rows_aligned("ldy", args.y, args.ldy)};
  if (args.scaling == TILESWEEP_ROW_SCALED) layer.scale_group = 0;
  if (args.scaling == TILESWEEP_BLOCK_SCALED) layer.scale_group = kScaleBlock;
  return layer;
}

// The arrays of a workspace. With a null one, their addresses only have the right alignment.
class Workspace {
 public:
  // A product's input, in FP8. Both are null for other weights.
  struct Quantized {
    void* values = nullptr;
    float* scales = nullptr;
  };

  Workspace(const Layer& layer, std::int64_t intermediate_size, void* memory)
      : start_(reinterpret_cast<std::uintptr_t>(memory)) {
    const std::int64_t all_rows = layer.assignments();
    product_bytes = layer.backend == Backend::cuda ? kMaxWorkspaceBytes : 0;
    product = take<std::byte>(static_cast<std::int64_t>(product_bytes));
    offsets = take<i32>(layer.experts);
    tokens = take<i32>(all_rows);
    rows = take<i32>(all_rows);
    chunk_counts = take<i32>(std::int64_t{kMaxChunks} * (layer.experts + 1));
    intermediate = take<u16>(all_rows * intermediate_size);
    outputs = take<u16>(all_rows * layer.hidden);
    if (!layer.scale_group) return;
    const auto quantized = [&](std::int64_t m, std::int64_t k) {
      const std::int64_t scales = layer.scale_group == 0 ? 1 : ceil_div(k, kScaleBlock);
      return Quantized{take<u8>(m * k), take<float>(m * scales)};
    };
    quantized_x = quantized(layer.tokens, layer.hidden);
    quantized_intermediate = quantized(all_rows, intermediate_size);
  }

  std::size_t bytes = 0;
  void* product = nullptr;  // The workspace of both products.
  std::size_t product_bytes = 0;
  i32 *offsets = nullptr, *tokens = nullptr, *rows = nullptr, *chunk_counts = nullptr;
  void *intermediate = nullptr, *outputs = nullptr;
  Quantized quantized_x, quantized_intermediate;

 private:
  template <typename T>
  T* take(std::int64_t count) {
    const std::size_t offset = std::exchange(bytes, bytes + round_up(count * sizeof(T), 256));
    return reinterpret_cast<T*>(start_ + offset);  // NOLINT(performance-no-int-to-ptr): it may be null.
  }

  std::uintptr_t start_;
};

void check_pointers(const tilesweep_moe_args& args, const Layer& layer, std::size_t workspace_bytes) {
  using namespace c_interface;
  check_pointer("x", args.x, 2, true);
  check_pointer("y", args.y, 2, true);
  check_pointer("topk_ids", args.topk_ids, layer.ids_are_int64 ? 8 : 4, true);
  check_pointer("topk_weights", args.topk_weights, dtype_bits(layer.weight_dtype) / 8, true);
  check_pointer("workspace", args.workspace, 1, true);
  if (args.workspace_bytes < workspace_bytes)
    throw UsageError("workspace_bytes is {}, but the call needs {}", args.workspace_bytes, workspace_bytes);
}

Request read_product(const char* name, const tilesweep_gemm_args& args, const Layer& layer,
                     Pointers pointers) {
  try {
    Request request = tilesweep::read_request(&args, pointers);
    request.call.top_k = layer.top_k;
    request.workspace_bytes = args.workspace_bytes;  // Also where the workspace is still null.
    return request;
  } catch (const UsageError& error) {
    throw UsageError("in the {} product, {}", name, error.what());
  }
}

// Has a product with FP8 weights read `target`, and returns the call that quantises its 16-bit input to
// there.
Request quantize_input(tilesweep_gemm_args& product, std::int64_t rows, const Layer& layer,
                       const Workspace::Quantized& target, Pointers pointers) {
  const tilesweep_quantize_args args{.size = sizeof args,
                                     .backend = product.backend,
                                     .dtype = product.dtype,
                                     .q_dtype = TILESWEEP_FP8,
                                     .group_size = layer.scale_group.value_or(0),
                                     .m = rows,
                                     .k = product.k,
                                     .x = std::exchange(product.a, target.values),
                                     .q = target.values,
                                     .scale = target.scales,
                                     .ldx = std::exchange(product.lda, 0)};
  product.a_scale = target.scales;
  return tilesweep::read_request(&args, pointers);
}

}  // namespace

std::size_t workspace_size(const tilesweep_moe_args* given) {
  const tilesweep_moe_args args = c_interface::read_struct(given);
  return Workspace(read_layer(args), args.intermediate, nullptr).bytes;
}

LayerRequest read_request(const tilesweep_moe_args* given, Pointers pointers) {
  using namespace c_interface;
  const tilesweep_moe_args args = read_struct(given);
  const Layer layer = read_layer(args);
  in_range("activation", args.activation, TILESWEEP_SILU, TILESWEEP_SWIGLUOAI);
  if (!is_aligned(args.workspace, 256)) throw UsageError("workspace is not at a multiple of 256 bytes");
  const Workspace memory(layer, args.intermediate, args.workspace);
  if (pointers == Pointers::required && layer.tokens > 0) check_pointers(args, layer, memory.bytes);

  tilesweep_gemm_args gate_up{.size = sizeof gate_up,
                              .backend = args.backend,
                              .dtype = args.dtype,
                              .scaling = args.scaling,
                              .groups = args.experts,
                              .m = layer.assignments(),
                              .n = 2 * args.intermediate,
                              .k = args.hidden,
                              .a = args.x,
                              .w = args.w_gate_up,
                              .d = memory.intermediate,
                              .lda = args.ldx,
                              .bias = args.gate_up_bias,
                              .w_scale = args.gate_up_scale,
                              .w_scale_per_tensor = args.gate_up_scale_per_expert,
                              .offsets = memory.offsets,
                              .workspace = memory.product,
                              .workspace_bytes = memory.product_bytes,
                              .group_size = args.gate_up_group_size,
                              .zero_points = args.gate_up_zero_points,
                              .activation = args.activation};
  tilesweep_gemm_args down{.size = sizeof down,
                           .backend = args.backend,
                           .dtype = args.dtype,
                           .scaling = args.scaling,
                           .groups = args.experts,
                           .m = layer.assignments(),
                           .n = args.hidden,
                           .k = args.intermediate,
                           .a = memory.intermediate,
                           .w = args.w_down,
                           .d = memory.outputs,
                           .bias = args.down_bias,
                           .w_scale = args.down_scale,
                           .w_scale_per_tensor = args.down_scale_per_expert,
                           .offsets = memory.offsets,
                           .workspace = memory.product,
                           .workspace_bytes = memory.product_bytes,
                           .group_size = args.down_group_size,
                           .zero_points = args.down_zero_points,
                           // The first product lets the next kernel start only once routing has finished.
                           .constant_weights = 1};

  LayerRequest request{.layer = layer,
                       .route = {.ids = args.topk_ids,
                                 .offsets = memory.offsets,
                                 .tokens = memory.tokens,
                                 .rows = memory.rows,
                                 .chunk_counts = memory.chunk_counts,
                                 .x = args.x,
                                 .ldx = stride_of("ldx", args.ldx, args.hidden),
                                 .x_quantized = memory.quantized_x.values,
                                 .x_scales = memory.quantized_x.scales},
                       .sum = {.outputs = memory.outputs,
                               .rows = memory.rows,
                               .weights = args.topk_weights,
                               .y = args.y,
                               .ldy = stride_of("ldy", args.ldy, args.hidden),
                               .tokens = layer.tokens}};
  if (layer.scale_group) {
    request.quantize_x = quantize_input(gate_up, layer.tokens, layer, memory.quantized_x, pointers);
    if (routing_quantizes(layer)) request.quantize_x.reset();
    request.quantize_intermediate =
        quantize_input(down, down.m, layer, memory.quantized_intermediate, pointers);
  }
  request.gate_up = read_product("gate-up", gate_up, layer, pointers);
  request.gate_up.operands.a_rows = memory.tokens;
  request.down = read_product("down", down, layer, pointers);
  return request;
}

}  // namespace tilesweep::moe
