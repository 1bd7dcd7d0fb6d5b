#pragma once

#include "families/gemm/reference.h"
#include "families/operation.h"

namespace tilesweep {

// Whether a family's kernels can apply a gated activation, and gather the rows of an MoE layer.
enum class Fusion : bool { none, supported };

// D[M,N] = A[M,K] * W[N,K]^T (+ bias[N]). The key's dtype is that of D and the bias.
class GemmOperation final : public Operation {
 public:
  // The first of `dtypes` is the default.
  GemmOperation(const GemmFormat& format, const std::vector<DType>& dtypes, Fusion fusion = Fusion::none);

  std::vector<Operand> operands(const Call& call) const override;
  Work work(const Call& call) const override;
  const Reference& reference() const override { return reference_; }

  bool takes(Inputs inputs) const override;
  std::optional<std::string> why_invalid(const Call& call) const override;
  std::variant<Shape, std::string> shape_at(const ModelLayer& layer) const override;
  std::vector<Shape> suite() const override;

  std::vector<std::unique_ptr<Plan>> vendor_plans(const DeviceInfo& device, const Call& call,
                                                  int count) const override;
  std::optional<EntryArguments> entry_arguments(const Request& request) const override;

 private:
  void set_dense_strides(Call& call) const override;

  GemmFormat format_;
  GemmReference reference_;
};

}  // namespace tilesweep
