#include "harness/test_data_cache.h"

#include <algorithm>

namespace tilesweep {

TestSets::TestSets(Harness& harness, const Operation& operation, const Call& call,
                   std::vector<std::int32_t> group_ends)
    : harness_(harness),
      operation_(operation),
      call_(call),
      group_ends_(group_ends.empty() ? routing_for(call) : std::move(group_ends)) {}

const TestData& TestSets::get(DataSet set) {
  if (set == DataSet::vendor && !operation_.reference().has_vendor_data()) set = DataSet::random;
  if (!data_.contains(set)) {
    data_[set] = make_test_data(harness_, operation_, call_, set, group_ends_);
    // Otherwise the next launches would pay for writing its dirty lines back to memory.
    harness_.evict_cache();
  }
  return data_[set];
}

TestDataCache::TestDataCache(Harness& harness) : harness_(harness) {
  harness.on_low_memory([this] { clear(); });
}

TestDataCache::~TestDataCache() { harness_.on_low_memory({}); }

std::shared_ptr<TestSets> TestDataCache::find(const Operation& operation, const Call& call) {
  constexpr std::size_t kMostLayers = 8;
  if (!operation.reference().smaller_m_is_prefix()) {
    clear();
    return std::make_shared<TestSets>(harness_, operation, call);
  }
  const auto same_layer = std::ranges::find_if(recent_, [&](const std::shared_ptr<TestSets>& sets) {
    Call taller = call;
    taller.m = sets->call().m;
    return &sets->operation() == &operation && sets->call() == taller;
  });
  std::shared_ptr<TestSets> found;
  if (same_layer != recent_.end()) {
    if ((*same_layer)->call().m >= call.m) found = *same_layer;
    recent_.erase(same_layer);
  }
  recent_.push_front(found ? found : std::make_shared<TestSets>(harness_, operation, call));

  double room = static_cast<double>(harness_.device().info().memory_bytes) / 2;
  if (harness_.device().info().backend == Backend::cpu) room = 0;  // Other programs need the host's memory.
  std::size_t kept = 0;
  for (const std::shared_ptr<TestSets>& sets : recent_) {
    room -= testbed_bytes(sets->operation(), sets->call());
    if (kept > 0 && (room < 0 || kept == kMostLayers)) break;
    ++kept;
  }
  recent_.resize(kept);
  return recent_.front();
}

}  // namespace tilesweep
