#pragma once

#include <mutex>

#include "families/kernel.h"
#include "families/steps/step.h"

namespace tilesweep::steps {

// What the steps' kernels have in common: one source serves every step, and takes every call.
class StepKernel : public Kernel {
 public:
  StepKernel(Kind kind, std::string_view source_name) : kind_(kind), source_name_(source_name) {}

  std::string hash() const final;
  std::optional<std::string> why_unsupported(const Call& /*call*/) const final { return std::nullopt; }

 protected:
  Step step_of(const Call& call) const { return Step::read_from(kind_, call); }
  // The kernel's source, after the macros that describe the step and `macros`.
  std::string source_for(const Call& call, std::string_view macros) const;

 private:
  Kind kind_;
  std::string_view source_name_;
  mutable std::once_flag hashed_;
  mutable std::string hash_;
};

Arguments arguments_for(const Step& step, const Call& call, const Operands& operands);

std::shared_ptr<const Kernel> make_gpu_kernel(Kind kind);
std::shared_ptr<const Kernel> make_cpu_kernel(Kind kind);

}  // namespace tilesweep::steps
