#pragma once

#include "families/operation.h"
#include "families/steps/step.h"

namespace tilesweep::steps {

class StepOperation final : public Operation {
 public:
  explicit StepOperation(Kind kind);

  std::vector<Operand> operands(const Call& call) const override;
  const Reference& reference() const override { return *reference_; }

  std::variant<Shape, std::string> shape_at(const ModelLayer& layer) const override;
  std::vector<Shape> suite() const override;

  std::optional<EntryArguments> entry_arguments(const Request& request) const override;

 private:
  void set_dense_strides(Call& call) const override;

  Kind kind_;
  std::shared_ptr<const Reference> reference_;
};

std::shared_ptr<const Reference> make_reference(Kind kind);

}  // namespace tilesweep::steps
