// CUDA's builtins and the wrappers of kernels/ptx/, with the register layouts of the PTX manual.
#pragma once

#include "instructions.h"

namespace emulator {

struct Index {
  int x, y;
};

template <int Count>
struct Words {
  unsigned at[Count];
};

// mma.sync m16n8. Four lanes share 16 bytes of a row; A's registers go down 8 rows, then along K.
template <Type type>
void mma_sync(float* acc, const unsigned* a, const unsigned* b) {
  constexpr int kInWord = type == Type::fp8 ? 4 : 2;
  const Gathered<Inputs<Words<4>, Words<2>>> all({{a[0], a[1], a[2], a[3]}, {b[0], b[1]}});
  const auto holder = [](int line, int k, int word) {
    return Holder{line % 8 * 4 + k / kInWord % 4, word * kInWord + k % kInWord};
  };
  const auto in_a = [&](int row, int k) { return holder(row, k, row / 8 + k / (4 * kInWord) * 2); };
  const auto in_b = [&](int column, int k) { return holder(column, k, k / (4 * kInWord)); };
  for (int i = 0; i < 4; ++i) {
    acc[i] += dot(type, 8 * kInWord, all, lane() / 4 + i / 2 * 8, lane() % 4 * 2 + i % 2, in_a, in_b);
  }
}

}  // namespace emulator

#define threadIdx (emulator::Index{emulator::machine->thread, 0})
#define blockIdx (emulator::Index{emulator::machine->cta_x, emulator::machine->cta_y})
#define __syncthreads() emulator::machine->sync_cta()
#define __funnelshift_r(low, high, bits) \
  ((static_cast<unsigned long long>(high) << 32 | (low)) >> (bits) % 32)

namespace tilesweep::ptx {

using emulator::machine;

struct Lanes {
  static constexpr int kCount = 32;
  static int index() { return emulator::lane(); }
  static int read(int value, int lane) { return emulator::Gathered<int>(value)[lane]; }
  static int count(bool condition) { return __builtin_popcountll(emulator::vote(condition)); }
};

inline unsigned shared_address(int offset) { return offset; }
template <typename T>
T* shared_pointer(int offset) {
  return reinterpret_cast<T*>(machine->shared_memory(machine->cta_y) + offset);
}
template <typename T>
const T* pointer_in_cta(const T* pointer, int rank) {
  return reinterpret_cast<const T*>(machine->shared_memory(rank)) + (pointer - shared_pointer<T>(0));
}
inline void sync_cluster() { machine->sync_cluster(); }
inline void prefetch_line(const void* /*address*/) {}

inline void cp_async_16(bool wanted, unsigned target, const void* source, bool zeros) {
  if (wanted) machine->copy_async(target, zeros ? nullptr : source, 16);
}
inline void cp_async_4(unsigned target, const float* source) { machine->copy_async(target, source, 4); }
inline void cp_async_commit() { machine->cp_async_commit(); }
template <int Pending>
void cp_async_wait() {
  machine->cp_async_wait(Pending);
}

// Lanes 8i to 8i + 7 name the rows of matrix i, and four lanes share each row.
inline void ldmatrix_x4(unsigned (&words)[4], unsigned row) {
  const emulator::Gathered<unsigned> rows(row);
  for (int i = 0; i < 4; ++i) {
    __builtin_memcpy(&words[i],
                     shared_pointer<char>(rows[8 * i + emulator::lane() / 4]) + emulator::lane() % 4 * 4, 4);
  }
}

constexpr auto mma_bf16 = emulator::mma_sync<emulator::Type::bf16>;
constexpr auto mma_fp16 = emulator::mma_sync<emulator::Type::fp16>;
constexpr auto mma_fp8 = emulator::mma_sync<emulator::Type::fp8>;

}  // namespace tilesweep::ptx
