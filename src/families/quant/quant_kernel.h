#pragma once

#include <mutex>

#include "families/kernel.h"
#include "kernels/quant/definition.h"

namespace tilesweep::quant {

// What the kernels of QUANT_ROWWISE have in common: all their configs are legal, and they take the same
// calls.
class QuantKernel : public Kernel {
 public:
  explicit QuantKernel(std::string_view source_name);

  std::string hash() const final;
  std::optional<ConfigError> check_config(const Values&, std::string_view) const final {
    return std::nullopt;
  }
  std::optional<std::string> why_unsupported(const Call& call) const final;

 protected:
  // The kernel's source, after the call's types and `macros`.
  std::string source_for(const Call& call, std::string_view macros) const;

 private:
  std::string_view source_name_;
  mutable std::once_flag hashed_;
  mutable std::string hash_;
};

// With no operands, the pointers are null.
Arguments arguments_for(const Call& call, const Operands& operands = {});

std::shared_ptr<const Kernel> make_gpu_kernel();
std::shared_ptr<const Kernel> make_cpu_kernel();

}  // namespace tilesweep::quant
