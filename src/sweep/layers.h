// A layer's table has one config for each bucket of M. This decides where the buckets end.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "configs/buckets.h"
#include "families/family.h"

namespace tilesweep {

// Which buckets `tune` covers.
struct BucketRequest {
  Bounds bounds;  // If empty, the standard ones, and for a bundled family more where the winner changes.
  std::int64_t max_m = kUnbounded;
};

struct LayerBucket {
  Bucket range;
  std::int64_t top = 0;  // Where it is searched: at its end, if it has one.
};

// The buckets before any is split. Those of a grouped layer end where its rows in all outgrow any batch.
std::vector<LayerBucket> initial_buckets(const Problem& layer, const BucketRequest& request);

// The cost model's view of one layer. Threads may share it.
class LayerModel {
 public:
  LayerModel(const Family& family, const Problem& layer, DeviceInfo device);

  // 0 if the kernel has no cost model.
  double estimate_us(const Config& config, std::int64_t m) const;

  // Splits a bucket wherever the config from above is predicted to fall behind, as it does where a lower tile
  // or one wave fewer covers M. `winner` is the best config at the top, and `below` the best just under the
  // bucket. Until they are measured, the cost model's picks are used.
  std::vector<LayerBucket> split(const LayerBucket& bucket, const std::optional<Config>& winner = {},
                                 const std::optional<Config>& below = {}) const;

 private:
  Call call_at(std::int64_t m) const;
  Config pick_at(std::int64_t m) const;
  bool is_too_wide(std::int64_t m, std::int64_t top, double us) const;
  // The largest M under `limit` that the config does in about the same time as `m`.
  std::int64_t end_of_step(const Config& config, std::int64_t m, std::int64_t limit) const;

  const Family& family_;
  Call one_row_;  // In each group.
  DeviceInfo device_;
  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, Config> picks_;
};

// The values of M, other than its top, at which a bucket's candidates are compared.
std::vector<std::int64_t> inner_points(const LayerBucket& bucket);
// More of them, for a bucket in which a time may jump at any M.
std::vector<std::int64_t> quarter_points(const LayerBucket& bucket);

}  // namespace tilesweep
