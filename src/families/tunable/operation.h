#pragma once

#include <map>
#include <mutex>
#include <span>

#include "families/operation.h"

namespace tilesweep::tunable {

// The fields of a Tunable's key. `declared` is its `fields`, or null if it takes whatever `settings` name.
// Throws UsageError.
KeyFields key_fields(const nlohmann::json& declared, std::span<const std::string> settings);

// An operation that only its Python code knows. Its key may have more fields than a Call has room for, so a
// Call holds the key's place in a list.
class TunableOperation final : public Operation {
 public:
  // `weights` is the Tunable's, or empty if it takes any.
  TunableOperation(KeyFields fields, std::string_view weights);

  Call call_for(const Problem& problem) const override;
  ProblemKey key_for(const Call& call) const override;

  std::vector<Operand> operands(const Call& /*call*/) const override { return {}; }
  // That of a product, which sets the limit on a launch and the length of a final round.
  Work work(const Call& call) const override;
  bool takes(Inputs inputs) const override;
  std::variant<Shape, std::string> shape_at(const ModelLayer& layer) const override;
  std::vector<Shape> suite() const override;

 private:
  void set_dense_strides(Call& /*call*/) const override {}

  bool is_mixture_of_experts() const;

  Inputs inputs_;
  mutable std::mutex mutex_;
  mutable std::vector<ProblemKey> keys_;
  mutable std::map<ProblemKey, std::int32_t> places_;
};

}  // namespace tilesweep::tunable
