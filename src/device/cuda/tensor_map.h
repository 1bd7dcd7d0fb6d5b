#pragma once

#include <array>
#include <cstdint>

namespace tilesweep::cuda {

// A TMA descriptor (CUtensorMap). Kernels take it by value.
struct alignas(128) TensorMap {
  std::array<std::uint64_t, 16> opaque;
};

// A row-major matrix that TMA copies in boxes. The swizzle in shared memory is as wide as a box's row.
struct TmaMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;  // In elements; a multiple of 16 bytes.
  int element_bytes = 2;    // 1, 2 or 4
  int box_rows = 0;
  int box_row_bytes = 128;  // 16, 32, 64 or 128
  // Above 0, a box takes runs of this many rows in turn: one from where it starts, and one from
  // `partner_rows` further on. Its row coordinate then counts such runs, and it has two coordinates of 0
  // before that.
  int interleave = 0;
  std::int64_t partner_rows = 0;
  // Reads outside the matrix give zeros, and writes outside it are dropped.
  void encode(const void* address, TensorMap& map) const;
};

}  // namespace tilesweep::cuda
