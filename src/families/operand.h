// What an operation says of each of its operands. The harness needs no more to allocate and check them.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "families/call.h"
#include "kernels/common/four_bit.h"
#include "support/arithmetic.h"

namespace tilesweep {

// A row-major matrix.
struct Extent {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;  // In elements.
  DType dtype = DType::fp32;
  bool aligned = true;  // It starts at a multiple of 16 bytes.

  static Extent dense(std::int64_t rows, std::int64_t columns, DType dtype) {
    return {rows, columns, columns, dtype};
  }

  std::int64_t cells() const { return rows * columns; }
  std::size_t bytes() const { return ceil_div(rows * stride * dtype_bits(dtype), 8); }
  // The same for a matrix that may be too large for an integer.
  double approximate_bytes() const {
    return static_cast<double>(rows) * static_cast<double>(stride) * dtype_bits(dtype) / 8;
  }
};

// The elements that share one scale. 0 stands for the whole axis.
struct ScaleBlock {
  int rows = 0;
  int columns = 0;
};

struct Operand {
  enum class Role : std::uint8_t {
    activation,
    weight,
    bias,
    scale,
    group_ends,     // Operands::offsets, which the harness fills. It needs no extent.
    gathered_rows,  // Operands::a_rows, likewise.
    output,
    output_scale,
    scratch,  // Only the reference uses it.
  };

  std::string_view name;
  Role role = Role::activation;
  void (*bind)(Operands& operands, void* data) = nullptr;  // Such as bind_to<&Operands::a>.
  Extent extent;
  // It is cold in a model, as weights are, so each timed launch reads another copy of it.
  bool rotates = false;
  ScaleBlock block = {};          // Of a scale.
  four_bit::Layout packing = {};  // Of 4-bit weights, whose extent is that of their bytes.

  bool is_packed() const { return packing.format != four_bit::Format::none; }
  bool is_output() const { return role == Role::output || role == Role::output_scale; }
  bool is_routing() const { return role == Role::group_ends || role == Role::gathered_rows; }
  bool is_input() const { return !is_output() && !is_routing() && role != Role::scratch; }
  // Whether it is one of the large ones, beside which the rest add little traffic.
  bool is_matrix() const { return role == Role::activation || role == Role::weight || role == Role::output; }
};

template <auto Member>
void bind_to(Operands& operands, void* data) {
  operands.*Member = static_cast<std::remove_reference_t<decltype(operands.*Member)>>(data);
}

}  // namespace tilesweep
