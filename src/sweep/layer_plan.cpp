#include "sweep/layer_plan.h"

#include <algorithm>

#include "support/parallel.h"

namespace tilesweep {

LayerPlan::LayerPlan(const Family& family, Problem layer, const DeviceInfo& device,
                     const BucketRequest& request, std::span<const StoredBucket> stored)
    : layer_(std::move(layer)),
      model_(family, layer_, device),
      adaptive_(request.bounds.empty() && !family.is_users()) {
  for (const LayerBucket& initial : initial_buckets(layer_, request)) {
    // Buckets are finished from the highest down, so what is left of an initial one is its lower part.
    for (LayerBucket rest = initial; rest.range.low <= rest.range.high;) {
      const auto done = std::ranges::find_if(stored, [&](const StoredBucket& one) {
        const bool fits = adaptive_ ? one.low >= rest.range.low : one.low == rest.range.low;
        return one.adaptive == adaptive_ && one.high == rest.range.high && fits;
      });
      if (done == stored.end()) {
        entries_.push_back({rest});
        break;
      }
      entries_.push_back({{{done->low, done->high}, rest.top}, true});
      rest.range.high = rest.top = done->low - 1;
    }
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return entry.bucket.top; });
}

void LayerPlan::split(const WinnerAt& winner_at) {
  if (!adaptive_) return;
  std::vector<std::optional<Config>> winners(entries_.size());
  for (std::size_t i = 0; winner_at && i < entries_.size(); ++i)
    winners[i] = winner_at(entries_[i].bucket.top);

  std::vector<std::vector<LayerBucket>> parts(entries_.size());
  parallel_for(entries_.size(), [&](std::size_t i) {
    const Entry& entry = entries_[i];
    parts[i] = {entry.bucket};
    if (entry.compared || (winner_at && !winners[i])) return;
    try {
      parts[i] = model_.split(entry.bucket, winners[i], i > 0 ? winners[i - 1] : std::nullopt);
    } catch (const UsageError&) {
      // No kernel takes the layer, which its search reports.
    }
  });
  const std::vector<Entry> before = std::exchange(entries_, {});
  for (std::size_t i = 0; i < before.size(); ++i) {
    for (const LayerBucket& part : parts[i]) entries_.push_back({part, before[i].compared});
  }
}

}  // namespace tilesweep
