#include "families/steps/step_kernel.h"

#include "device/kernel_source.h"
#include "families/code_hash.h"

namespace tilesweep::steps {

std::string StepKernel::hash() const {
  std::call_once(hashed_, [this] { hash_ = code_hash("steps", kernel_source(source_name_)); });
  return hash_;
}

std::string StepKernel::source_for(const Call& call, std::string_view macros) const {
  const Step step = step_of(call);
  return fmt::format(
      "#define KIND Kind({})\n#define SCALING Scaling({})\n#define ACTIVATION Activation({})\n"
      "#define INTERLEAVED {}\n#define RESIDUAL {}\n#define ELEMENT {}\n#define WEIGHT {}\n{}{}",
      static_cast<int>(step.kind), static_cast<int>(step.scaling), static_cast<int>(step.activation),
      step.interleaved, step.residual, element_type(call.dtype), element_type(step.weight_dtype(call)),
      macros, kernel_source(source_name_));
}

Arguments arguments_for(const Step& step, const Call& call, const Operands& operands) {
  return {.x = operands.a,
          .residual = operands.residual,
          .weight = operands.w,
          .given_scale = operands.a_scale,
          .y = operands.d,
          .new_residual = operands.new_residual,
          .scales = operands.d_scale,
          .x_stride = call.lda,
          .residual_stride = call.ldw,
          .y_stride = call.ldd,
          .rows = static_cast<u32>(call.m),
          .width = static_cast<u32>(call.k),
          .scales_in_row = static_cast<u32>(step.scales_in_row(call.k)),
          .inverse_width = 1 / static_cast<float>(call.k),
          .epsilon = operands.epsilon};
}

}  // namespace tilesweep::steps
