// A GEMM's epilogue as a list of steps, such as Steps<Scale, AddBias, StoreAs<Bf16>>. It turns FP32
// accumulators into the values of D, in the Hopper, portable and CPU kernels alike.
//
// A step maps a few of one thread's values to new ones. Only the kernel knows where those values lie in D, so
// it fetches their scales and bias.
#pragma once

#include "kernels/common/element.h"
#include "kernels/epilogue/activation.h"

namespace tilesweep::epilogue {

template <int N>
struct Values {
  float at[N];
};

// What the steps need for each of N values. A kernel fills only the members that its list of steps reads.
template <int N>
struct Operands {
  Values<N> a_scale, w_scale, bias;
};

// Returns {value(0), ..., value(N - 1)}. It has no loop to unroll, so the values stay in registers
// throughout.
template <int N, int... Indices, typename Function>
TS_INLINE Values<N> generate(Function value) {
  if constexpr (sizeof...(Indices) == N) {
    return {value(Indices)...};
  } else {
    return generate<N, Indices..., sizeof...(Indices)>(value);
  }
}

// A step that keeps the width of D.
struct Elementwise {
  static constexpr int kColumnsPerOutput = 1;
};

// Multiplies by the scales of A's row and of W's row.
struct Scale : Elementwise {
  template <int N>
  static TS_INLINE Values<N> apply(Values<N> values, const Operands<N>& operands) {
    return generate<N>([&](int i) { return values.at[i] * operands.a_scale.at[i] * operands.w_scale.at[i]; });
  }
};

// Multiplies by the scale of W's row alone.
struct ScaleByW : Elementwise {
  template <int N>
  static TS_INLINE Values<N> apply(Values<N> values, const Operands<N>& operands) {
    return generate<N>([&](int i) { return values.at[i] * operands.w_scale.at[i]; });
  }
};

struct AddBias : Elementwise {
  template <int N>
  static TS_INLINE Values<N> apply(Values<N> values, const Operands<N>& operands) {
    return generate<N>([&](int i) { return values.at[i] + operands.bias.at[i]; });
  }
};

// Halves the width of D. The first half of W's rows are the gates and the second half the ups, and a kernel
// arranges its tile so that each gate is followed by its up. Steps that read `operands` come before this one.
template <Activation Function>
struct Gate {
  static constexpr int kColumnsPerOutput = 2;

  template <int N>
  static TS_INLINE Values<N / 2> apply(Values<N> values, const Operands<N>& /*operands*/) {
    return generate<N / 2>([&](int i) { return activate(Function, values.at[2 * i], values.at[2 * i + 1]); });
  }
};

// The last step of every list, which names the element type of D. The kernel rounds to that type and writes
// the result, because each kernel packs elements for its own store instructions.
template <typename Element>
struct StoreAs {};

template <typename Step, typename... Rest>
struct Steps {
  using Output = typename Steps<Rest...>::Output;
  // D has N / kColumnsPerOutput columns.
  static constexpr int kColumnsPerOutput = Step::kColumnsPerOutput * Steps<Rest...>::kColumnsPerOutput;
  template <typename Wanted>
  static constexpr bool kHas = (kIsSame<Wanted, Step> || ... || kIsSame<Wanted, Rest>);

  template <int N, int Columns>
  static TS_INLINE Values<N / kColumnsPerOutput> apply(Values<N> values, const Operands<Columns>& operands) {
    return Steps<Rest...>::apply(Step::apply(values, operands), operands);
  }
};

template <typename Element>
struct Steps<StoreAs<Element>> : Elementwise {
  using Output = Element;
  template <typename Wanted>
  static constexpr bool kHas = false;

  template <int N, int Columns>
  static TS_INLINE Values<N> apply(Values<N> values, const Operands<Columns>& /*operands*/) {
    return values;
  }
};

}  // namespace tilesweep::epilogue
