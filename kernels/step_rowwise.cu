// The fused steps on NVIDIA (sm80 and later) and AMD GPUs.
//
// A team of threads reads its part of a row into registers, all loads at once, and reduces the sum of squares
// and the largest magnitude where the step needs them. Only a row that is too wide for the team's registers
// is read again.
//
// Macros: KIND, SCALING, ACTIVATION, INTERLEAVED, RESIDUAL, ELEMENT and WEIGHT say what to compute. ALIGNED,
// VECTORS_PER_THREAD, BLOCK_THREADS, TEAM_LANES, CLUSTER_BLOCKS and ONE_PASS say how.
#include "kernels/epilogue/activation.h"
#include "kernels/quant/definition.h"
#include "kernels/steps/team.cuh"
#include "kernels/steps/vector.cuh"

namespace tilesweep::steps {

using Vector = WideVector<ELEMENT>;
using RowTeam = Team<TEAM_LANES, CLUSTER_BLOCKS>;
constexpr bool kNorm = KIND == Kind::rms_norm;
constexpr bool kGated = KIND == Kind::gated_activation;
constexpr int kVectors = VECTORS_PER_THREAD;
constexpr u32 kVectorStride = TEAM_LANES * kVectorSize;
constexpr u32 kBlockColumns = kVectors * kVectorStride;
constexpr u32 kBlockRows = BLOCK_THREADS / TEAM_LANES;
constexpr int kLanesOfScale = kBlockWidth / kVectorSize;
static_assert(SCALING != Scaling::block || TEAM_LANES % kLanesOfScale == 0);

// One thread's vectors in one row. A row past the last is empty: its threads only take part in reductions.
class Place {
 public:
  TS_INLINE Place(const Arguments& call, u32 row, u32 column)
      : call_(call), row_(row), column_(column), left_(row < call.rows ? i32(call.width - column) : 0) {}

  TS_INLINE i32 left(int i) const { return left_ - i * i32{kVectorStride}; }
  TS_INLINE u32 opaque_zero() const { return call_.rows >> 31; }

  TS_INLINE const ELEMENT* x(int i) const {
    return static_cast<const ELEMENT*>(call_.x) + row_ * call_.x_stride + (INTERLEAVED ? 2 : 1) * column(i);
  }
  // The residual, or the rest of the gates and ups.
  TS_INLINE const ELEMENT* second_input(int i) const {
    if constexpr (kGated) return x(i) + (INTERLEAVED ? kVectorSize : call_.width);
    return static_cast<const ELEMENT*>(call_.residual) + row_ * call_.residual_stride + column(i);
  }
  TS_INLINE const WEIGHT* weight(int i) const { return static_cast<const WEIGHT*>(call_.weight) + column(i); }
  TS_INLINE float given_scale() const { return *call_.given_scale; }

  TS_INLINE ELEMENT* new_residual(int i) const {
    return static_cast<ELEMENT*>(call_.new_residual) + row_ * call_.residual_stride + column(i);
  }
  template <typename Output>
  TS_INLINE Output* y(int i) const {
    return static_cast<Output*>(call_.y) + row_ * call_.y_stride + column(i);
  }

  // The thread that has the first of the values that share a scale stores it.
  TS_INLINE void store_scale(int i, float scale) const {
    const u32 block = column_ / kBlockWidth + i * (kVectorStride / kBlockWidth);
    const bool first = SCALING == Scaling::row ? column_ == 0 && i == 0 : column_ % kBlockWidth == 0;
    if (first && left(i) > 0)
      call_.scales[SCALING == Scaling::row ? row_ : i64{row_} * call_.scales_in_row + block] = scale;
  }

#if defined(TS_SM90_LAUNCH)
  TS_INLINE void prefetch() const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (left(i) <= 0) break;
      if constexpr (kNorm) ptx::prefetch_line(weight(i));
      ptx::prefetch_line(x(i));
      if constexpr (RESIDUAL || (kGated && !INTERLEAVED)) ptx::prefetch_line(second_input(i));
    }
    if (SCALING == Scaling::tensor && threadIdx.x == 0) ptx::prefetch_line(call_.given_scale);
  }
#endif

 private:
  TS_INLINE i64 column(int i) const { return i64{column_} + i * kVectorStride; }

  const Arguments& call_;
  u32 row_;
  u32 column_;
  i32 left_;
};

// The values at a place. Those of a norm are x + residual until `normalize`.
class Fragment {
 public:
  // To save registers, ptxas would put each load off until its use, and so wait for memory several times. It
  // moves none out of a branch. It does flatten a short one, so there a value is made to need the weight.
  TS_INLINE explicit Fragment(const Place& place) : place_(place) {
    Vector second[kVectors];
    if (place.left(0) > 0) {
      if constexpr (SCALING == Scaling::tensor) given_scale_ = place.given_scale();
#pragma unroll
      for (int i = 0; i < kVectors; ++i) load(i, second[i]);
    }
    if constexpr (kNorm && kVectors == 1) values_[0].words[0] |= weights_[0].words[0] & place.opaque_zero();
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (RESIDUAL) values_[i] = add_vectors(values_[i], second[i]);
      if constexpr (kGated) values_[i] = activate_vectors(values_[i], second[i]);
    }
  }

  TS_INLINE float sum_of_squares() const {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < kVectors * kVectorSize; ++i) {
      const float value = values_[i / kVectorSize][i % kVectorSize];
      sums[i % 2] += value * value;
    }
    return sums[0] + sums[1];
  }

  TS_INLINE void store_residual() const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i)
      store_vector<ALIGNED>(place_.new_residual(i), place_.left(i), values_[i]);
  }

  TS_INLINE void normalize(float factor) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) values_[i] = normalize_vector(values_[i], factor, weights_[i]);
  }

  TS_INLINE float amax() const { return Vector::amax(values_); }

  // A block's scale is found here.
  TS_INLINE void store(float row_scale) const {
    float scale = SCALING == Scaling::row ? row_scale : given_scale_;
    float factor = 1.0f / scale;
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (SCALING == Scaling::block) {
        const Vector one[] = {values_[i]};
        scale = quant::scale_for<Fp8>(Maximum::of_lanes<kLanesOfScale>(Vector::amax(one)));
        factor = 1.0f / scale;
      }
      if constexpr (SCALING == Scaling::none) {
        store_vector<ALIGNED>(place_.y<ELEMENT>(i), place_.left(i), values_[i]);
      } else {
        store_quantized<ALIGNED>(place_.y<Fp8>(i), place_.left(i), values_[i], factor);
      }
      if constexpr (SCALING == Scaling::row || SCALING == Scaling::block) place_.store_scale(i, scale);
    }
  }

 private:
  TS_INLINE void load(int i, Vector& second) {
    const i32 left = place_.left(i);
    // The pairs of a row's last gates and ups run on from the first vector into the second.
    const bool pairs = INTERLEAVED && !ALIGNED && left > 0 && left < kVectorSize;
    values_[i] = load_vector<ALIGNED>(place_.x(i), pairs ? 2 * left : left);
    if constexpr (RESIDUAL || kGated)
      second = load_vector<ALIGNED>(place_.second_input(i), pairs ? 2 * left - kVectorSize : left);
    if constexpr (kNorm) weights_[i] = load_vector<ALIGNED>(place_.weight(i), left);
  }

  static TS_INLINE Vector activate_vectors(const Vector& first, const Vector& second) {
    const auto at = [&](int i) { return i < kVectorSize ? first[i] : second[i - kVectorSize]; };
    return make_vector<ELEMENT>([&](int i) {
      return activate(ACTIVATION, at(INTERLEAVED ? 2 * i : i), at(INTERLEAVED ? 2 * i + 1 : kVectorSize + i));
    });
  }

  Place place_;
  Vector values_[kVectors];
  WideVector<WEIGHT> weights_[kVectors];
  float given_scale_ = 1.0f;
};

TS_INLINE void run_in_one_pass(const Arguments& call, RowTeam& team, u32 row, u32 column) {
  Fragment fragment(Place(call, row, column));
  if constexpr (RESIDUAL) fragment.store_residual();
  if constexpr (kNorm) fragment.normalize(norm_factor(call, team.reduce<Sum>(fragment.sum_of_squares())));
  float scale = 0.0f;
  if constexpr (SCALING == Scaling::row) scale = quant::scale_for<Fp8>(team.reduce<Maximum>(fragment.amax()));
  fragment.store(scale);
}

// Only the last pass writes, since an output may replace its input.
TS_INLINE void run_in_passes(const Arguments& call, RowTeam& team, u32 row, u32 column) {
  const auto pass = [&](auto use) {
#pragma unroll 1
    for (u32 start = 0; start < call.width; start += CLUSTER_BLOCKS * kBlockColumns)
      use(Fragment(Place(call, row, start + column)));
  };
  float factor = 0.0f;
  if constexpr (kNorm) {
    float squares = 0.0f;
    pass([&](Fragment fragment) { squares += fragment.sum_of_squares(); });
    factor = norm_factor(call, team.reduce<Sum>(squares));
  }
  float scale = 0.0f;
  if constexpr (SCALING == Scaling::row) {
    float amax = 0.0f;
    pass([&](Fragment fragment) {
      if constexpr (kNorm) fragment.normalize(factor);
      amax = fmaxf(amax, fragment.amax());
    });
    scale = quant::scale_for<Fp8>(team.reduce<Maximum>(amax));
  }
  pass([&](Fragment fragment) {
    if constexpr (RESIDUAL) fragment.store_residual();
    if constexpr (kNorm) fragment.normalize(factor);
    fragment.store(scale);
  });
}

// The grid's x covers a row, and its y strides over the rows.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) step_rowwise(const Arguments call) {
#if defined(TS_SM90_LAUNCH)
  ptx::let_next_kernel_start();
#endif
  const u32 own_row = kBlockRows == 1 ? 0 : threadIdx.x / TEAM_LANES;
  const u32 column = blockIdx.x * kBlockColumns + (threadIdx.x - own_row * TEAM_LANES) * kVectorSize;
  u32 top = blockIdx.y * kBlockRows;
#if defined(TS_SM90_LAUNCH)
  // Unlike a load, a prefetch is safe while the previous kernel writes. It pays only in a single wave.
  constexpr int kFewRows = 128;
  if (call.rows <= kFewRows) Place(call, top + own_row, column).prefetch();
#endif
  RowTeam team;
#if defined(TS_SM90_LAUNCH)
  ptx::wait_for_previous_kernel();
#endif

#pragma unroll 1
  do {
    if constexpr (ONE_PASS) {
      run_in_one_pass(call, team, top + own_row, column);
    } else {
      run_in_passes(call, team, top + own_row, column);
    }
    top += gridDim.y * kBlockRows;
  } while (top < call.rows);
}

}  // namespace tilesweep::steps
