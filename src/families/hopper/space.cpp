#include "families/hopper/space.h"

#include <algorithm>
#include <bit>

#include "families/hopper/cost_model.h"
#include "support/arithmetic.h"

namespace tilesweep::hopper {
namespace {

// The space grows from one tiling, an axis at a time. Each step says what a tiling may become.
class SpaceBuilder {
 public:
  SpaceBuilder(const GemmFormat& format, const Call& call, const DeviceInfo& device)
      : format_(format), call_(call), device_(device), group_rows_(ceil_div(call.m, call.groups)) {}

  std::vector<Tiling> build() {
    tilings_ = {for_call({.block_k = least_block_k(), .group_size_m = 8}, format_, call_)};
    grow(&SpaceBuilder::vary_tile);
    grow(&SpaceBuilder::vary_warps);
    grow(&SpaceBuilder::vary_cluster);
    grow(&SpaceBuilder::vary_splits);
    grow(&SpaceBuilder::vary_shared_memory);
    grow(&SpaceBuilder::vary_last_wave);
    keep_plausible();
    grow(&SpaceBuilder::vary_order);
    grow(&SpaceBuilder::vary_streaming);
    grow(&SpaceBuilder::vary_tail);
    return std::move(tilings_);
  }

 private:
  void grow(void (SpaceBuilder::*vary)(Tiling)) {
    for (const Tiling& tiling : std::exchange(tilings_, {})) (this->*vary)(tiling);
  }

  void offer(const Tiling& tiling) {
    if (!check_tiling(tiling, format_) && for_call(tiling, format_, call_) == tiling)
      tilings_.push_back(tiling);
  }

  int least_block_k() const {
    return format_.is_four_bit() ? four_bit::kRecordK : kRowBytes / format_.input_bytes();
  }

  std::int64_t cta_count(const Tiling& tiling) const {
    const Partition partition(tiling, call_);
    return partition.tiles_m * partition.tiles_n * tiling.multicast_ctas() * partition.splits;
  }

  bool shares_last_wave(const Tiling& tiling) const {
    return schedule_tiles(tiling, format_, call_, device_.sm_count / tiling.multicast_ctas()).chains > 0;
  }

  // Sizes that cover `extent` in fewer tiles than the next smaller one does, and the whole blocks among the
  // rest.
  static std::vector<int> tight_sizes(std::int64_t extent, int step) {
    std::vector<int> sizes{step};
    for (int size = 2 * step; size <= 256 && size - step < extent; size += step) {
      if (size % kMmaRows == 0 || ceil_div(extent, size) < ceil_div(extent, size - step))
        sizes.push_back(size);
    }
    return sizes;
  }

  void vary_tile(Tiling tiling) {
    // Uneven groups are often twice their mean.
    const auto m =
        format_.grouped ? static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * group_rows_)) : call_.m;
    for (const int swap : {0, 1}) {
      if (swap == 0 && (m <= 32 || format_.is_four_bit())) continue;
      const bool fine_m = swap != 0 && m <= 2048 && !format_.grouped;
      const bool fine_n = swap != 0 && m <= 64 && !format_.block_scaled() && !format_.is_four_bit();
      for (const int block_m : tight_sizes(m, fine_m || m <= 16 ? 8 : 16)) {
        if (swap == 0 && block_m % kMmaRows != 0 && block_m < m - 15 && m > 256) continue;
        // Routing is not known ahead, and is often padded to a power of two.
        if (format_.grouped && !std::has_single_bit(static_cast<unsigned>(block_m))) continue;
        for (const int block_n : tight_sizes(call_.n, std::max(tiling.gate_pair_rows(), fine_n ? 8 : 16))) {
          tiling.swap = swap;
          tiling.block_m = block_m;
          tiling.block_n = block_n;
          if (!is_needlessly_small(tiling)) tilings_.push_back(tiling);
        }
      }
    }
  }

  // Whether it takes many waves, although a tile of four times the size would still fill the GPU.
  bool is_needlessly_small(const Tiling& tiling) const {
    return !format_.grouped && call_.m > 128 && tiling.block_m * tiling.block_n < 96 * 96 &&
           cta_count(tiling) > 4 * device_.sm_count;
  }

  void vary_warps(Tiling tiling) {
    for (const int warps : {4, 8, 12}) {
      tiling.warps = warps;
      offer(tiling);
    }
    tiling.warps = 8;
    tiling.ping_pong = 1;
    if (cta_count(tiling) > device_.sm_count) offer(tiling);
  }

  // At decode, CTAs that read the same large weights find them in L2 only while they keep in step. They do
  // when timed alone, but between a model's other kernels they take up to 15% longer.
  bool must_read_weights_once() const {
    const double bytes =
        static_cast<double>(call_.n * call_.k) * (format_.is_four_bit() ? 0.5 : format_.input_bytes());
    return !format_.grouped && call_.m <= 128 && bytes > static_cast<double>(device_.cache_bytes) / 4;
  }

  // A cluster suits a shape when its CTAs have real tiles to share, and the shared operand is worth it.
  void vary_cluster(Tiling tiling) {
    const std::int64_t tiles_m = ceil_div(group_rows_, tiling.block_m);
    const std::int64_t tiles_n = ceil_div(call_.n, tiling.block_n);
    const auto suits = [](std::int64_t tiles, int ctas) {
      return 8 * (round_up(tiles, ctas) - tiles) <= tiles;
    };
    for (int index = 0; index < std::ssize(kClusterShapes); ++index) {
      tiling.set_cluster(index);
      const auto [m, n] = tiling.cluster_shape();
      if (!suits(tiles_m, m) || !suits(tiles_n, n) || (tiles_m > m && must_read_weights_once())) continue;
      if ((n > 1 && tiling.block_m < 48) || (m * n > 2 && cta_count(tiling) > device_.sm_count)) continue;
      offer(tiling);
    }
  }

  void vary_splits(Tiling tiling) {
    const std::int64_t ctas = cta_count(tiling);
    const std::int64_t k_tiles = ceil_div(call_.k, least_block_k());
    offer(tiling);
    for (tiling.splits = 2; tiling.splits <= kMaxClusterCtas; ++tiling.splits) {
      if (ctas * tiling.splits <= 2 * device_.sm_count && tiling.splits <= k_tiles) offer(tiling);
    }
  }

  // K tile, staging and stages share what the tile leaves.
  void vary_shared_memory(Tiling tiling) {
    for (const int factor : {1, 2, 4}) {
      tiling.block_k = factor * least_block_k();
      if (factor > 1 && Partition(tiling, call_).k_tiles <= tiling.splits) break;
      for (const int store_columns : {0, 64, 128, 256}) {
        tiling.store_columns = store_columns;
        if (staging_suits(tiling)) offer_stages(tiling);
      }
    }
  }

  // Staging pays on all but the smallest tiles, and more than the least of it only if tiles follow each
  // other.
  bool staging_suits(const Tiling& tiling) const {
    if (tiling.gated && tiling.swap != 0) return tiling.store_columns == 0;
    if (tiling.store_columns == 0) return tiling.splits > 1 || !tiling.can_stage() || tiling.block_m < 64;
    if (tiling.store_columns == 64) return tiling.block_m > 16;
    const int slab_columns = tiling.output_columns() * Resources(tiling, format_).row_blocks;
    return cta_count(tiling) > device_.sm_count && tiling.block_m > 16 &&
           tiling.store_columns < 2 * slab_columns;
  }

  // As many stages as fit, and as many as leave room for a second CTA. A kernel that only streams narrow
  // weights may do best with fewer still.
  void offer_stages(Tiling tiling) {
    const Partition partition(tiling, call_);
    const int useful = cta_count(tiling) > device_.sm_count
                           ? kMaxStages
                           : std::max(2, ceil_div(partition.k_tiles, partition.splits));
    int previous = 0;
    for (const int shared_bytes : {kSharedLimit, kHalfSharedLimit, kSharedLimit / 3}) {
      if (shared_bytes < kHalfSharedLimit && !streams_narrow_weights(tiling, format_, call_)) break;
      tiling.stages = std::min(useful, most_stages(tiling, format_, shared_bytes));
      if (tiling.stages >= std::min(useful, 3) && tiling.stages != previous) offer(tiling);
      previous = tiling.stages;
    }
  }

  // Two CTAs on an SM hide each other's idle time, so stream-K is for tiles that have an SM to themselves.
  void vary_last_wave(Tiling tiling) {
    Tiling shared = tiling;
    shared.stream_k = 1;
    const bool suits = cta_count(tiling) > device_.sm_count &&
                       shared_layout(tiling, format_).total > kHalfSharedLimit &&
                       !check_tiling(shared, format_);
    // If stream-K splits no tile at this M, it launches the same work. So only it is offered, since it is
    // faster at other M.
    const bool differ = suits && shares_last_wave(shared);
    if (differ) tilings_.push_back(tiling);
    tilings_.push_back(differ || (suits && can_stream_k(tiling, format_)) ? shared : tiling);
  }

  // Most tiles are too slow for any one shape, by a margin far beyond the cost model's error.
  void keep_plausible() {
    constexpr double kMargin = 1.3;
    constexpr std::size_t kMost = 400;
    std::vector<std::pair<double, std::size_t>> ranked;
    ranked.reserve(tilings_.size());
    for (const Tiling& tiling : tilings_)
      ranked.emplace_back(estimate_us(tiling, format_, call_, device_), ranked.size());
    std::ranges::sort(ranked);
    const std::vector<Tiling> all = std::exchange(tilings_, {});
    for (const auto& [us, index] : ranked) {
      if (us > kMargin * ranked.front().first || tilings_.size() == kMost) break;
      tilings_.push_back(all[index]);
    }
  }

  // The tallest band of tile rows reads W the fewest times. Of the lower ones, the model's favourite is
  // offered too.
  void vary_order(Tiling tiling) {
    const std::int64_t tiles_m = ceil_div(group_rows_, tiling.block_m * tiling.cluster_shape().m);
    const bool has_twin = tiling.stream_k != 0 && shares_last_wave(tiling);
    tiling.group_size_m = 32;
    offer(tiling);
    if (tiles_m > 2) {
      std::vector<Tiling> lower;
      for (tiling.group_size_m = 16; tiling.group_size_m >= 2; tiling.group_size_m /= 2) {
        if (tiling.group_size_m < tiles_m) lower.push_back(tiling);
      }
      tiling = std::ranges::min(
          lower, {}, [this](const Tiling& one) { return estimate_us(one, format_, call_, device_); });
      offer(tiling);
    }
    tiling.dynamic = 1;
    tiling.stream_k = 0;
    if (cta_count(tiling) > 3 * device_.sm_count && !has_twin) offer(tiling);
  }

  // Evict-first loads suit weights that a few neighbouring CTAs read once. They always pay if A and D then
  // stay in L2.
  void vary_streaming(Tiling tiling) {
    const std::int64_t tiles_m = ceil_div(group_rows_, tiling.block_m);
    // A group of twice the mean would read its weights again.
    if (format_.grouped && 2 * group_rows_ > tiling.block_m) return offer(tiling);
    const bool read_once = tiles_m <= std::min(8, tiling.group_size_m * tiling.cluster_shape().m);
    const bool sure =
        !format_.grouped && 8 * activation_bytes(format_, call_) < static_cast<double>(device_.cache_bytes);
    if (!read_once || !sure) offer(tiling);
    tiling.stream_weights = 1;
    if (read_once) offer(tiling);
  }

  // A variant for one tail shortens the code, which shows only in the briefest kernels.
  void vary_tail(Tiling tiling) {
    constexpr double kBriefUs = 4;
    const bool brief = estimate_us(tiling, format_, call_, device_) < kBriefUs;
    for (const int peel : {0, 1}) {
      for (const int host_tail : {0, 1}) {
        tiling.peel_remainder = peel;
        tiling.host_tail = host_tail;
        const Tiling running = specialize(tiling, format_, call_);
        if (running.peel_remainder == peel && running.host_tail == host_tail && (brief || host_tail == 0))
          offer(tiling);
      }
    }
  }

  const GemmFormat& format_;
  const Call& call_;
  const DeviceInfo& device_;
  std::int64_t group_rows_;
  std::vector<Tiling> tilings_;
};

}  // namespace

std::vector<Tiling> search_space(const GemmFormat& format, const Call& call, const DeviceInfo& device) {
  return SpaceBuilder(format, call, device).build();
}

Tiling default_tiling(const GemmFormat& format, std::int64_t m) {
  const bool fp8 = format.is_fp8();
  Tiling tiling{.block_k = fp8 || format.is_four_bit() ? 128 : 64,
                .warps = 8,
                .swap = format.is_four_bit() ? 1 : 0,
                .group_size_m = 8,
                .store_columns = 64};
  if (m <= 128) {
    tiling.swap = 1;
    tiling.block_m = static_cast<int>(std::bit_ceil(std::max<std::uint64_t>(m, 8)));
    tiling.block_n = 64;
    tiling.block_k *= 2;
    tiling.warps = 4;
    tiling.store_columns = 0;
    tiling.stream_weights = format.grouped ? 0 : 1;
    tiling.splits = format.grouped ? 1 : 2;
  } else if (m > 512) {
    (fp8 || format.is_four_bit() ? tiling.block_m : tiling.block_n) = 256;
    if (!format.is_four_bit()) tiling.set_cluster(kPairAlongM);
  }
  tiling.stages = most_stages(tiling, format, m <= 32 ? kHalfSharedLimit : kSharedLimit);
  return tiling;
}

}  // namespace tilesweep::hopper
