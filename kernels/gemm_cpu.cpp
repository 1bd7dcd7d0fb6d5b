// Every GEMM family on the CPU. Each thread claims blocks of D. For each it walks K, packs the rows of A and
// W as floats that stay in cache, and multiplies them a register tile at a time. One thread accumulates an
// element, in a fixed order, so the result does not depend on the number of threads.
//
// Macros: TS_GEMM_TRAITS, BLOCK_SIZE_M, BLOCK_SIZE_N, BLOCK_SIZE_K, TILE_M and TILE_N.
#include "kernels/common/gemm_traits.h"
#include "kernels/cpu/arguments.h"
#include "kernels/cpu/four_bit.h"
#include "kernels/cpu/register_tile.h"

namespace tilesweep::cpu {
namespace {

using Gemm = TS_GEMM_TRAITS;

constexpr int kColumnsPerOutput = Gemm::Epilogue::kColumnsPerOutput;
constexpr int kScaleBlock = 128;
constexpr int kStride = packed_stride(BLOCK_SIZE_K);
static_assert(BLOCK_SIZE_M % TILE_M == 0 && BLOCK_SIZE_N % TILE_N == 0 && BLOCK_SIZE_K % kScaleBlock == 0);
static_assert(BLOCK_SIZE_N % kColumnsPerOutput == 0);

i64 divide_up(i64 value, i64 divisor) { return (value + divisor - 1) / divisor; }
int at_most(i64 value, int limit) { return value < limit ? static_cast<int>(value) : limit; }

// One operand's share of a block of D.
struct Rows {
  const void* matrix;
  i64 stride;  // Of 4-bit weights, the bytes of a panel.
  i64 first;
  int count;
  int tile;
  const float* scales;
  int rows_per_scale;
  const i32* index;  // Of a gathered A.
  i64 gates;         // Of a gated W, which is read with each gate followed by its up.
  const Gemm::Bias* bias;

  // The row of the matrix that is the block's row `i`.
  i64 at(i64 i) const {
    const i64 row = first + i;
    if (Gemm::kGathered && index != nullptr) return index[row];
    return Gemm::kGated && gates > 0 ? row / 2 + row % 2 * gates : row;
  }
  const Gemm::Input* start(i64 i) const { return static_cast<const Gemm::Input*>(matrix) + at(i) * stride; }
};

// Widens `depth` columns from `k` on, and pads with zeros to whole vectors and whole tiles.
__attribute__((noinline)) void pack(const Rows& rows, i64 k, int depth, i64 scale_columns,
                                    float* __restrict packed) {
  for (i64 i = 0; i < divide_up(rows.count, rows.tile) * rows.tile; ++i, packed += kStride) {
    if (i >= rows.count) {
      __builtin_memset(packed, 0, sizeof(float) * kStride);
      continue;
    }
    const Gemm::Input* source = rows.start(i) + k;
    // The hardware's prefetcher does not follow short runs that lie a row apart.
    if (i + 2 < rows.count) {
      for (int j = 0; j < depth; j += 64 / sizeof(Gemm::Input)) __builtin_prefetch(rows.start(i + 2) + k + j);
    }
    *reinterpret_cast<Vector*>(packed + i64{depth / kLanes} * kLanes) = Vector{};
    if constexpr (Gemm::kBlockScaled) {
      const float* scale = rows.scales + rows.at(i) / rows.rows_per_scale * scale_columns + k / kScaleBlock;
      for (int start = 0; start < depth; start += kScaleBlock, ++scale) {
        const int end = at_most(start + kScaleBlock, depth);
        for (int j = start; j < end; ++j) packed[j] = to_float(source[j]) * *scale;
      }
    } else {
      for (int j = 0; j < depth; ++j) packed[j] = to_float(source[j]);
    }
  }
}

// The same for W. The padding of 4-bit weights is in their records.
template <typename Traits = Gemm>
void pack_w(const Rows& rows, i64 k, int depth, i64 scale_columns, float* __restrict packed) {
  if constexpr (Traits::kFourBit) {
    using four_bit::kPanelRows;
    using four_bit::kRecordK;
    for (i64 i = 0; i < rows.count; ++i, packed += kStride) {
      const i64 row = rows.at(i);
      const u8* panel = static_cast<const u8*>(rows.matrix) + row / kPanelRows * rows.stride;
      for (int j = 0; j < depth; j += kRecordK)
        unpack_row<Traits>(panel + Traits::packed().panel_bytes(k + j), row % kPanelRows, packed + j);
    }
    __builtin_memset(packed, 0,
                     sizeof(float) * kStride * (divide_up(rows.count, TILE_N) * TILE_N - rows.count));
  } else {
    pack(rows, k, depth, scale_columns, packed);
  }
}

// The element of D that comes from the accumulators at `acc`, which belong to A's `row` and start at the
// block's column `first`.
TS_INLINE Gemm::Output apply_steps(const GemmArguments& call, const Rows& w, const float* acc, i64 row,
                                   i64 first) {
  epilogue::Values<kColumnsPerOutput> values;
  epilogue::Operands<kColumnsPerOutput> operands;
  for (int i = 0; i < kColumnsPerOutput; ++i) {
    const i64 column = w.at(first + i);
    values.at[i] = acc[i];
    if constexpr (Gemm::kRowScaled) {
      // This kernel multiplies the two scales first, and then the accumulator by their product.
      operands.a_scale.at[i] =
          call.a_scale[row * call.a_scale_stride] * w.scales[column * call.w_scale_stride];
      operands.w_scale.at[i] = 1;
    } else if constexpr (Gemm::kScalesW) {
      operands.w_scale.at[i] = w.scales[column];
    }
    if constexpr (Gemm::kBias) operands.bias.at[i] = to_float(w.bias[column]);
  }
  return from_float<Gemm::Output>(Gemm::Epilogue::apply(values, operands).at[0]);
}

void store(const GemmArguments& call, const Rows& a, const Rows& w, const float* acc) {
  for (i64 row = 0; row < a.count; ++row, acc += BLOCK_SIZE_N) {
    auto* target =
        static_cast<Gemm::Output*>(call.d) + (a.first + row) * call.ldd + w.first / kColumnsPerOutput;
    for (i64 i = 0; i < w.count / kColumnsPerOutput; ++i)
      target[i] = apply_steps(call, w, acc + i * kColumnsPerOutput, a.at(row), i * kColumnsPerOutput);
  }
}

void compute_block(const GemmArguments& call, const Rows& a, const Rows& w, float* scratch) {
  float* packed_a = scratch;
  float* packed_w = packed_a + i64{BLOCK_SIZE_M} * kStride;
  float* acc = packed_w + i64{BLOCK_SIZE_N} * kStride;
  __builtin_memset(acc, 0, sizeof(float) * BLOCK_SIZE_N * divide_up(a.count, TILE_M) * TILE_M);
  for (i64 k = 0; k < call.k; k += BLOCK_SIZE_K) {
    const int depth = at_most(call.k - k, BLOCK_SIZE_K);
    const int steps = static_cast<int>(divide_up(depth, kLanes));
    pack(a, k, depth, divide_up(call.k, kScaleBlock), packed_a);
    pack_w(w, k, depth, divide_up(call.k, kScaleBlock), packed_w);
    for (i64 column = 0; column < w.count; column += TILE_N) {
      for (i64 row = 0; row < a.count; row += TILE_M) {
        RegisterTile<TILE_M, TILE_N, kStride>(packed_a + row * kStride, packed_w + column * kStride, steps)
            .add_to(acc + row * BLOCK_SIZE_N + column, BLOCK_SIZE_N);
      }
    }
  }
  store(call, a, w, acc);
}

void compute_claimed_blocks(const GemmArguments& call, float* scratch) {
  const auto claim = [&] { return __atomic_fetch_add(call.next_block, 1, __ATOMIC_RELAXED); };
  const i64 group_scales = Gemm::kBlockScaled
                               ? divide_up(call.n, kScaleBlock) * divide_up(call.k, kScaleBlock)
                           : !Gemm::kScalesW          ? 0
                           : call.w_scale_stride == 0 ? 1
                                                      : call.n;
  const i64 w_stride = Gemm::kFourBit ? Gemm::packed().panel_bytes(call.k) : call.ldw;
  const i64 w_bytes = Gemm::kFourBit ? Gemm::packed().matrix_bytes(call.n, call.k)
                                     : call.n * call.ldw * i64{sizeof(Gemm::Input)};
  i64 block = claim();
  i64 group_block = 0;
  i64 group_row = 0;
  for (i64 group = 0; group < call.groups; ++group) {
    const i64 end_row = Gemm::kGrouped && call.offsets[group] < call.m ? call.offsets[group] : call.m;
    if (end_row <= group_row) continue;
    const i64 row_blocks = divide_up(end_row - group_row, BLOCK_SIZE_M);
    const i64 end_block = group_block + row_blocks * divide_up(call.n, BLOCK_SIZE_N);
    for (; block < end_block; block = claim()) {
      const i64 row = group_row + (block - group_block) % row_blocks * BLOCK_SIZE_M;
      const i64 column = (block - group_block) / row_blocks * BLOCK_SIZE_N;
      const Rows a{call.a, call.lda,     row, at_most(end_row - row, BLOCK_SIZE_M),
                   TILE_M, call.a_scale, 1,   call.a_rows,
                   0,      nullptr};
      const Rows w{static_cast<const u8*>(call.w) + group * w_bytes,
                   w_stride,
                   column,
                   at_most(call.n - column, BLOCK_SIZE_N),
                   TILE_N,
                   call.w_scale + group * group_scales,
                   kScaleBlock,
                   nullptr,
                   call.n / 2,
                   static_cast<const Gemm::Bias*>(call.bias) + (Gemm::kBias ? group * call.n : 0)};
      compute_block(call, a, w, scratch);
    }
    group_block = end_block;
    group_row = end_row;
  }
}

}  // namespace

extern "C" void gemm_cpu(void** arguments) {
  compute_claimed_blocks(*static_cast<const GemmArguments*>(arguments[0]),
                         *static_cast<float**>(arguments[1]));
}

}  // namespace tilesweep::cpu
