#include <random>

#include "helpers/products.h"
#include "helpers/testing.h"
#include "sweep/layer_plan.h"

namespace tilesweep {
namespace {

const DeviceInfo kH100{
    .backend = Backend::cuda, .arch = "sm90", .sm_count = 132, .cache_bytes = 50 << 20, .memory_gbps = 3352};

const Problem kLayer = Product{.n = 5120, .k = 3072};

std::vector<std::int64_t> tops_of(const LayerPlan& plan) {
  std::vector<std::int64_t> tops;
  std::int64_t next = 1;
  for (const LayerPlan::Entry& entry : plan.entries()) {
    REQUIRE(entry.bucket.range.low == next);
    REQUIRE(entry.bucket.range.holds(entry.bucket.top));
    tops.push_back(entry.bucket.top);
    next = entry.bucket.top + 1;
  }
  return tops;
}

}  // namespace

TEST_CASE("a layer is split until the config from each top is predicted to serve its whole bucket") {
  const Family& family = family_named(kLayer.family);
  LayerPlan plan(family, kLayer, kH100, {.max_m = 2048}, {});
  plan.split();
  const std::vector<std::int64_t> tops = tops_of(plan);
  CHECK(tops.size() > 24);
  CHECK(tops.size() < 64);
  CHECK(tops.back() == 2048);

  const LayerModel model(family, kLayer, kH100);
  const auto pick = [&](std::int64_t m) {
    return family.best_estimate(family.call_for(with_m(kLayer, m)), kH100);
  };
  std::mt19937 random(2);
  double total_loss = 0;
  constexpr int kDraws = 24;
  for (int draw = 0; draw < kDraws; ++draw) {
    const auto m = static_cast<std::int64_t>(129 + random() % 1920);
    const double loss =
        model.estimate_us(pick(*std::ranges::lower_bound(tops, m)), m) / model.estimate_us(pick(m), m);
    CHECK(loss < 1.06);
    total_loss += loss;
  }
  CHECK(total_loss / kDraws < 1.02);
}

TEST_CASE("bounds that the user names are not split") {
  LayerPlan plan(family_named(kLayer.family), kLayer, kH100, {.bounds = {16, 1024}}, {});
  plan.split();
  CHECK(tops_of(plan) == std::vector<std::int64_t>{16, 1024, 2048});
  CHECK_FALSE(plan.adaptive());
}

TEST_CASE("a rerun takes over the finished buckets, and plans only the rest") {
  const std::vector<StoredBucket> stored{{257, 512, false}, {401, 440, true}, {441, 512, true}};
  LayerPlan plan(family_named(kLayer.family), kLayer, kH100, {.max_m = 512}, stored);
  plan.split();
  const std::vector<std::int64_t> tops = tops_of(plan);
  CHECK(std::vector(tops.end() - 3, tops.end()) == std::vector<std::int64_t>{400, 440, 512});
  for (const LayerPlan::Entry& entry : plan.entries()) CHECK(entry.compared == (entry.bucket.top > 400));
}

}  // namespace tilesweep
