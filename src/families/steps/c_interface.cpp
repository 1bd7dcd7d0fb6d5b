// Between tilesweep_step_args and a Request.
#include <cmath>

#include "families/steps/operation.h"
#include "families/steps/steps.h"

namespace tilesweep {
namespace steps {
namespace {

static_assert(TILESWEEP_GATED_ACTIVATION == static_cast<int>(Kind::gated_activation) &&
              TILESWEEP_QUANT_STATIC == static_cast<int>(Kind::static_quantization));
static_assert(TILESWEEP_SCALE_ROW == static_cast<int>(Scaling::row) &&
              TILESWEEP_SCALE_TENSOR == static_cast<int>(Scaling::tensor));

// A field of another kind of step is refused, since its caller expects it to do something.
Step step_of(const tilesweep_step_args& args) {
  using c_interface::in_range;
  Step step{
      .kind = static_cast<Kind>(in_range("kind", args.kind, TILESWEEP_RMS_NORM, TILESWEEP_QUANT_STATIC)),
      .scaling = static_cast<Scaling>(
          in_range("quantization", args.quantization, TILESWEEP_NOT_QUANTIZED, TILESWEEP_SCALE_TENSOR)),
      .residual = args.residual != nullptr,
      .fp32_weight = in_range("weight_is_fp32", args.weight_is_fp32, 0, 1) != 0,
      .interleaved = in_range("interleaved", args.interleaved, 0, 1) != 0};
  if (step.is_gated()) {
    step.activation =
        static_cast<Activation>(in_range("activation", args.activation, TILESWEEP_SILU, TILESWEEP_SWIGLUOAI));
  } else if (args.activation != TILESWEEP_NO_ACTIVATION || step.interleaved) {
    throw UsageError("only TILESWEEP_GATED_ACTIVATION takes activation and interleaved");
  }
  if (!step.is_norm() && (args.weight != nullptr || step.residual))
    throw UsageError("only TILESWEEP_RMS_NORM takes a weight and a residual");
  if (step.kind == Kind::static_quantization && step.scaling != Scaling::tensor)
    throw UsageError("TILESWEEP_QUANT_STATIC needs TILESWEEP_SCALE_TENSOR; tilesweep_quantize finds scales");
  if (!std::isfinite(args.epsilon) || args.epsilon < 0)
    throw UsageError("epsilon is {}, but must be finite and not negative", args.epsilon);
  return step;
}

void check_pointers(const tilesweep_step_args& args, const Step& step, const Call& call, bool required) {
  using c_interface::check_pointer;
  check_pointer("x", args.x, 2, required);
  check_pointer("y", args.y, step.is_quantized() ? 1 : 2, required);
  check_pointer("scale", args.scale, 4, required && step.is_quantized());
  check_pointer("weight", args.weight, step.fp32_weight ? 4 : 2, required && step.is_norm());
  check_pointer("residual", args.residual, 2, false);
  check_pointer("new_residual", args.new_residual, 2, required && step.residual);
  if (!required) return;
  if (args.new_residual != nullptr && !step.residual) throw UsageError("new_residual needs a residual");
  if (args.y == args.x && (!step.is_norm() || step.is_quantized() || call.lda != call.ldd))
    throw UsageError("y is also x, which only an unquantised norm with ldy = ldx allows");
  if (args.y == args.residual || args.y == args.new_residual || args.new_residual == args.x)
    throw UsageError("only new_residual may be at the address of a residual");
}

}  // namespace

std::optional<EntryArguments> StepOperation::entry_arguments(const Request& request) const {
  const Step step = Step::read_from(kind_, request.call);
  const Operands& at = request.operands;
  return tilesweep_step_args{
      .size = sizeof(tilesweep_step_args),
      .backend = static_cast<int>(request.backend),
      .dtype = static_cast<int>(request.call.dtype),
      .kind = static_cast<int>(kind_),
      .quantization = static_cast<int>(step.scaling),
      .m = request.call.m,
      .k = request.call.k,
      .x = at.a,
      .y = at.d,
      .scale = step.scaling == Scaling::tensor ? const_cast<float*>(at.a_scale) : at.d_scale,
      .weight = at.w,
      .residual = step.residual ? at.residual : nullptr,
      .new_residual = at.new_residual,
      .epsilon = at.epsilon,
      .weight_is_fp32 = step.fp32_weight ? 1 : 0,
      .activation = static_cast<int>(step.activation),
      .interleaved = step.interleaved ? 1 : 0};
}

}  // namespace steps

Request read_request(const tilesweep_step_args* given, Pointers pointers) {
  using namespace c_interface;
  const tilesweep_step_args args = read_struct(given);
  const steps::Step step = steps::step_of(args);
  Request request{&steps::family(step.kind),
                  backend_of(args.backend),
                  {.m = in_range("m", args.m, 0, kMaxExtent),
                   .k = in_range("k", args.k, 1, kMaxExtent),
                   .lda = stride_of("ldx", args.ldx, step.input_width(args.k)),
                   .ldw = stride_of("ldr", step.residual ? args.ldr : 0, args.k),
                   .ldd = stride_of("ldy", args.ldy, args.k),
                   .dtype = static_cast<DType>(in_range("dtype", args.dtype, TILESWEEP_BF16, TILESWEEP_FP16)),
                   .inputs_aligned =
                       is_aligned(args.x, 16) && is_aligned(args.weight, 16) && is_aligned(args.residual, 16),
                   .output_aligned = is_aligned(args.y, 16) && is_aligned(args.new_residual, 16)},
                  {.a = args.x,
                   .w = args.weight,
                   .d = args.y,
                   .a_scale = args.scale,
                   .d_scale = args.scale,
                   .residual = args.residual,
                   .new_residual = args.new_residual,
                   .epsilon = args.epsilon}};
  step.write_to(request.call);
  steps::check_pointers(args, step, request.call, pointers == Pointers::required && !request.empty());
  return request;
}

}  // namespace tilesweep
