#pragma once

#include <set>
#include <string>
#include <vector>

#include "sweep/histories.h"
#include "sweep/layer_plan.h"

namespace tilesweep {

// The comparisons across one layer's buckets, once their tops have been searched.
class LayerComparison {
 public:
  // Chooses the candidates of each unfinished bucket.
  LayerComparison(const LayerPlan& plan, Histories& histories, const Notify& notify);

  std::size_t buckets() const { return pending_.size(); }
  // Each candidate, with each point inside its bucket at which it will run.
  std::vector<std::pair<Config, Problem>> launches() const;
  // Returns the number of points at which no config is right.
  std::size_t run(Measurer& measurer, Progress& progress);

 private:
  struct Pending {
    LayerBucket bucket;
    std::vector<Config> candidates;
  };

  SearchHistory& at(std::int64_t m) const { return histories_.of(with_m(plan_.layer(), m)); }
  // The points inside a bucket at which the kernel takes any of the candidates.
  std::vector<SearchHistory*> inner_of(const LayerBucket& bucket, std::span<const Config> candidates) const;
  // Returns whether the point has a winner, and nothing to try again.
  bool compare_point(SearchHistory& point, std::vector<Config> candidates, Checked level, Measurer& measurer);
  // It may split the bucket, and its halves, up to `splits` deep.
  void compare(const Pending& pending, int splits, Measurer& measurer);
  // If a bucket's winner has failed, export falls back on the next best, which must then have been checked
  // across the bucket too. Returns whether it checked any.
  bool check_replacements(Measurer& measurer);

  const LayerPlan& plan_;
  Histories& histories_;
  const Notify& notify_;
  std::vector<Pending> pending_;  // In order of M.
  std::set<std::int64_t> compared_;
  std::set<std::pair<std::int64_t, std::string>> replacements_;  // Each with its bucket's top.
};

}  // namespace tilesweep
