// Reads packed 4-bit weights a row at a time.
#pragma once

#include "kernels/common/four_bit.h"

namespace tilesweep::cpu {

// Writes the 128 weights of one of a record's rows, without the row's scale.
template <typename Gemm>
TS_INLINE void unpack_row(const u8* record, int row, float* __restrict weights) {
  using namespace four_bit;
  using Input = typename Gemm::Input;
  constexpr Layout kLayout = Gemm::packed();
  // A code's position is the sum of a part for its row and a part for its column.
  const u32* words = reinterpret_cast<const u32*>(record) + code_index(row, 0) / 8;
  u8 codes[kRecordK];
#pragma GCC unroll 128
  for (int column = 0; column < kRecordK; ++column) {
    const int upper = code_index(0, column);
    codes[column] = row < 8 ? code_in(kLayout.format, words[upper / 8], upper % 8)
                            : code_in(kLayout.format, words[upper / 8], upper % 8 + 1);
  }

  for (int first = 0; first < kRecordK; first += kLayout.group) {
    const int index = kLayout.scale_index(row, first);
    u16 bits = 0;
    __builtin_memcpy(&bits, record + kCodeBytes + index * kLayout.scale_bytes(), kLayout.scale_bytes());
    const float scale = scale_value<Input>(kLayout.format, bits);
    const u32 zero = kLayout.zero_points ? record[kLayout.zeros_offset() + index] : kDefaultZero;
    for (int column = first; column < first + kLayout.group; ++column) {
      const float exact = weight(kLayout.format, codes[column], scale, zero);
      weights[column] = kLayout.format == Format::int4 ? to_float(from_float<Input>(exact)) : exact;
    }
  }
}

}  // namespace tilesweep::cpu
