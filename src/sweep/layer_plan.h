#pragma once

#include <functional>
#include <vector>

#include "store/records.h"
#include "sweep/layers.h"

namespace tilesweep {

// One layer's buckets during a run. They are split once by the cost model, and again when their tops have
// been searched.
class LayerPlan {
 public:
  struct Entry {
    LayerBucket bucket;
    bool compared = false;  // An earlier run finished it.
  };
  using WinnerAt = std::function<std::optional<Config>(std::int64_t m)>;

  // `stored` has the layer's finished buckets, which are taken over as they are.
  LayerPlan(const Family& family, Problem layer, const DeviceInfo& device, const BucketRequest& request,
            std::span<const StoredBucket> stored);

  const Problem& layer() const { return layer_; }
  bool adaptive() const { return adaptive_; }
  const std::vector<Entry>& entries() const { return entries_; }

  // Splits the unfinished buckets, on all cores. With `winner_at`, only those whose top has a winner.
  void split(const WinnerAt& winner_at = {});

 private:
  Problem layer_;
  LayerModel model_;
  bool adaptive_;
  std::vector<Entry> entries_;
};

}  // namespace tilesweep
