// What the emulations of both vendors' instructions share. This is compiled ahead of the kernel's source.
#pragma once

#include "lane.h"

#define TS_KERNEL(threads) void

namespace emulator {

inline Machine* machine;

inline int lane() { return machine->thread % machine->lanes; }

// One value from each lane of the warp.
template <typename T>
class Gathered {
 public:
  explicit Gathered(const T& own) {
    static_assert(sizeof(T) <= sizeof(Offer));
    Offer offer;
    __builtin_memcpy(offer.bytes, &own, sizeof own);
    offers_ = machine->exchange(offer);
  }
  T operator[](int from) const {
    T value;
    __builtin_memcpy(&value, offers_[from].bytes, sizeof value);
    return value;
  }

 private:
  const Offer* offers_;
};

inline unsigned long long vote(bool condition) {
  const Gathered<bool> all(condition);
  unsigned long long bits = 0;
  for (int i = 0; i < machine->lanes; ++i) bits |= static_cast<unsigned long long>(all[i]) << i;
  return bits;
}

enum class Type { bf16, fp16, fp8 };

// Defined after the kernel, which brings the conversions.
inline float decode(Type type, const void* registers, int element);

// A lane's registers for the two inputs of a matrix instruction.
template <typename A, typename B>
struct Inputs {
  A a;
  B b;
};

// Which lane holds an element of an input, and as which of its elements.
struct Holder {
  int lane;
  int element;
};

// One entry of A * B. `in_a(row, k)` and `in_b(column, k)` are the instruction's layout.
template <typename Both, typename InA, typename InB>
float dot(Type type, int depth, const Gathered<Both>& all, int row, int column, InA in_a, InB in_b) {
  float sum = 0;
  for (int k = 0; k < depth; ++k) {
    const Holder a = in_a(row, k);
    const Holder b = in_b(column, k);
    const Both with_a = all[a.lane];
    const Both with_b = all[b.lane];
    sum += decode(type, &with_a.a, a.element) * decode(type, &with_b.b, b.element);
  }
  return sum;
}

}  // namespace emulator
