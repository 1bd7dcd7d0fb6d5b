#include "families/portable/space.h"

#include <algorithm>
#include <map>

#include "families/portable/cost_model.h"
#include "support/arithmetic.h"

namespace tilesweep::portable {
namespace {

// Legal, and with few enough accumulators, fragments and tiles in flight that the compiler need not spill.
bool is_sound(const Tiling& tiling, const GemmFormat& format, const Target& target, bool aligned) {
  if (check_tiling(tiling, format, target)) return false;
  const Layout layout(variant_of(tiling, format, aligned), target.unit);
  return layout.registers <= kMaxRegisters && layout.ahead == tiling.stages - 1;
}

// Replaces each tiling by one for each value of a parameter that `keep` accepts.
template <typename Keep>
void vary(std::vector<Tiling>& tilings, int Tiling::*member, Keep keep) {
  std::vector<Tiling> varied;
  for (Tiling tiling : tilings) {
    for (const int value : Tiling::fields().values_of(member)) {
      tiling.*member = value;
      if (keep(tiling)) varied.push_back(tiling);
    }
  }
  tilings = std::move(varied);
}

std::vector<Tiling> sound_tilings(const GemmFormat& format, const Call& call, const Target& target,
                                  int sm_count) {
  const std::int64_t m = ceil_div(call.m, call.groups);
  const auto any = [](const Tiling&) { return true; };
  const auto sound = [&](const Tiling& t) { return is_sound(t, format, target, rows_aligned(format, call)); };
  std::vector<Tiling> tilings(1);
  vary(tilings, &Tiling::block_m, [&](const Tiling& t) {
    return t.block_m <= std::max<std::int64_t>(kBlock, format.grouped ? 4 * m : 2 * m - 1) &&
           (t.block_m >= 64 || 8 * t.block_m >= m);
  });
  vary(tilings, &Tiling::block_n,
       [&](const Tiling& t) { return t.block_n < std::max<std::int64_t>(128, 2 * call.n); });
  vary(tilings, &Tiling::warps, any);
  vary(tilings, &Tiling::warps_k, any);
  vary(tilings, &Tiling::block_k, sound);
  vary(tilings, &Tiling::stages, sound);
  vary(tilings, &Tiling::splits, [&](const Tiling& t) {
    const Partition partition(t, call);
    return t.splits == 1 || (target.clusters && partition.k_tiles >= 2 * t.splits &&
                             partition.tiles_m * partition.tiles_n * t.splits <= std::int64_t{8} * sm_count);
  });
  vary(tilings, &Tiling::dynamic, [&](const Tiling& t) {
    const Partition partition(t, call);
    return t.dynamic == 0 || (partition.tiles_m * partition.tiles_n * t.splits > sm_count && sound(t));
  });
  return tilings;
}

}  // namespace

std::vector<Tiling> search_space(const GemmFormat& format, const Call& call, const DeviceInfo& device,
                                 std::size_t most) {
  constexpr double kSlowestKept = 2.0;  // Times the best estimate.
  constexpr int kMostForOneTile = 8;    // So that the cost model's favourite does not crowd out the rest.
  const Target target = Target::of(device.arch);
  std::vector<std::pair<double, Tiling>> ranked;
  for (const Tiling& tiling : sound_tilings(format, call, target, device.sm_count)) {
    ranked.emplace_back(estimate_us(tiling, format, call, target, device), tiling);
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tiling>::first);
  std::vector<Tiling> kept;
  std::map<std::pair<int, int>, int> with_tile;
  for (const auto& [us, tiling] : ranked) {
    if (kept.size() == most || us > kSlowestKept * ranked.front().first) break;
    if (++with_tile[{tiling.block_m, tiling.block_n}] <= kMostForOneTile) kept.push_back(tiling);
  }
  return kept;
}

// The best estimate for a typical layer on a typical GPU.
Tiling default_tiling(const GemmFormat& format, std::int64_t m, const Target& target) {
  constexpr std::int64_t kExtent = 4096;
  const DeviceInfo device{.sm_count = 100, .memory_gbps = 2000};
  const std::int64_t groups = format.grouped ? 8 : 1;
  const Call call{
      std::clamp<std::int64_t>(m, 1, kExtent) * groups, kExtent, kExtent, groups, kExtent, kExtent, kExtent};
  return std::ranges::min(sound_tilings(format, call, target, device.sm_count), {},
                          [&](const Tiling& t) { return estimate_us(t, format, call, target, device); });
}

}  // namespace tilesweep::portable
