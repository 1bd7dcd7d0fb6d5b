#pragma once

#include "families/operation.h"

namespace tilesweep::quant {

// The one group size besides a whole row. It is the block of the products that take the output.
inline constexpr int kGroupSize = 128;

class Quantization final : public Operation {
 public:
  Quantization();

  std::vector<Operand> operands(const Call& call) const override;
  const Reference& reference() const override;

  std::vector<ProblemKey::Field> fields_of_extents(std::int64_t n, std::int64_t k) const override;
  std::variant<Shape, std::string> shape_at(const ModelLayer& layer) const override;
  std::vector<Shape> suite() const override { return {{16, 0, 7168}, {4096, 0, 7168}, {1'000'000, 0, 128}}; }

  std::optional<EntryArguments> entry_arguments(const Request& request) const override;

 private:
  void set_dense_strides(Call& call) const override { call.lda = call.ldd = call.k; }
};

}  // namespace tilesweep::quant
