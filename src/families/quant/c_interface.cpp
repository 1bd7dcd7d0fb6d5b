// Between tilesweep_quantize_args and a Request.
#include "families/quant/operation.h"
#include "families/quant/quant.h"

namespace tilesweep {

Request read_request(const tilesweep_quantize_args* given, Pointers pointers) {
  using namespace c_interface;
  const tilesweep_quantize_args args = read_struct(given);
  const Backend backend = backend_of(args.backend);
  if (args.group_size != 0 && args.group_size != quant::kGroupSize) {
    throw UsageError("group_size is {}, but must be 0 or {}", args.group_size, quant::kGroupSize);
  }
  const Request request{
      &quant_rowwise_family(),
      backend,
      {.m = in_range("m", args.m, 0, kMaxExtent),

       .k = in_range("k", args.k, 1, kMaxExtent),
       .lda = stride_of("ldx", args.ldx, args.k),

       .ldd = stride_of("ldq", args.ldq, args.k),
       .dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP32)),
       .quantized = static_cast<DType>(in_range("q_dtype", args.q_dtype, TILESWEEP_FP8, TILESWEEP_INT8)),
       .inputs_aligned = is_aligned(args.x, 16),
       .output_aligned = is_aligned(args.q, 16),
       .group_size = args.group_size},
      {.a = args.x, .d = args.q, .d_scale = args.scale}};
  const bool required = pointers == Pointers::required && !request.empty();
  check_pointer("x", args.x, dtype_bits(request.call.dtype) / 8, required);
  check_pointer("q", args.q, 1, required);
  check_pointer("scale", args.scale, 4, required);
  if (required && args.q == args.x) throw UsageError("q is also the input");
  return request;
}

std::optional<EntryArguments> quant::Quantization::entry_arguments(const Request& request) const {
  const Call& call = request.call;
  return tilesweep_quantize_args{.size = sizeof(tilesweep_quantize_args),
                                 .backend = static_cast<int>(request.backend),
                                 .dtype = static_cast<int>(call.dtype),
                                 .q_dtype = static_cast<int>(call.quantized),
                                 .group_size = call.group_size,
                                 .m = call.m,
                                 .k = call.k,
                                 .x = request.operands.a,
                                 .q = request.operands.d,
                                 .scale = request.operands.d_scale};
}

}  // namespace tilesweep
