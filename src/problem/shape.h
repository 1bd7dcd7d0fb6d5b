#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "problem/dtype.h"
#include "problem/problem.h"

namespace tilesweep {

// What a source says of the type of A and W.
enum class Inputs : std::uint8_t {
  unstated,
  unscaled,  // Of the output's type.
  fp8,       // Scaled in a way that it does not say.
  fp8_row_scaled,
  fp8_block_scaled,
  int4,  // These three are of W alone. A has the output's type.
  mxfp4,
  nvfp4,
};

constexpr bool is_four_bit(Inputs inputs) { return inputs >= Inputs::int4; }

// The sizes of INT4's groups, the default first. A group may also be a whole row.
inline constexpr std::array kInt4Groups{128, 32, 64};

// The side of the block that shares a scale in Inputs::fp8_block_scaled.
inline constexpr int kFp8Block = 128;

// A problem as an option, a file or a model describes it. What it leaves unsaid, options and defaults supply.
struct Shape {
  std::int64_t m = 0;  // 0 for a layer.
  std::int64_t n = 0;  // 0 if it is left out, which only a family with no N allows.
  std::int64_t k = 0;
  std::optional<std::int64_t> groups;
  std::string family;  // As family_text writes it: fields may follow the name.
  Inputs inputs = Inputs::unstated;
  std::optional<DType> dtype;
  std::optional<bool> bias;
  std::string unservable;  // Why no family computes it, or empty.

  // Records the types of the operands, as PyTorch, a BLAS or we spell them. Any may be empty.
  void set_types(std::string_view a, std::string_view w, std::string_view output);
  void set_batch(std::int64_t count);
  // Takes the operations on A and B of a column-major BLAS call, such as "tn".
  void set_blas_layout(std::string_view transposes);

  auto operator<=>(const Shape&) const = default;
};

// The whole of a mixture-of-experts layer, on one rank.
struct ExpertSizes {
  std::int64_t hidden = 0;
  std::int64_t inner = 0;
  std::int64_t per_token = 0;   // 0 if the source does not say.
  std::string activation = {};  // As a key names it. Empty if it is none of those.
  bool bias = false;

  auto operator<=>(const ExpertSizes&) const = default;
};

// The type that a name such as "torch.bfloat16", "Half" or "f8_r" stands for, if it is one of ours.
std::optional<DType> recognise_dtype(std::string_view name);

}  // namespace tilesweep
