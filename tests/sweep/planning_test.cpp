#include <algorithm>
#include <random>
#include <set>

#include "helpers/problems.h"
#include "helpers/testing.h"
#include "sweep/device_choice.h"
#include "sweep/final_round.h"
#include "sweep/layers.h"
#include "sweep/shard.h"

using namespace tilesweep;

TEST_CASE("shards cover every problem once, evenly, whatever the order, and keep each N x K together") {
  std::mt19937 random(5);
  Workload all;
  for (std::int64_t n = 1; n <= 40; ++n) {
    for (const std::int64_t m : {1, 64, 4096})
      all.problems.push_back(Product{.m = m, .n = 256 * n, .k = 4096});
  }
  Workload shuffled = all;
  std::ranges::shuffle(shuffled.problems, random);
  const std::size_t count = GENERATE(1, 4, 50);
  std::multiset<Problem> covered;
  for (std::size_t index = 0; index < count; ++index) {
    const std::vector<Problem> part = shard_of(all, index, count).problems;
    CHECK(std::ranges::is_permutation(part, shard_of(shuffled, index, count).problems));
    for (const Problem& problem : part) CHECK(std::ranges::count(part, problem.key, &Problem::key) == 3);
    if (count == 4) CHECK(part.size() == Approx(30).margin(3));
    covered.insert(part.begin(), part.end());
  }
  CHECK(covered == std::multiset(all.problems.begin(), all.problems.end()));
}

TEST_CASE("a bucket's inner points are distinct, lie below its top and end with its low end") {
  for (std::int64_t low = 2; low < 70; ++low) {
    for (std::int64_t high = low + 1; high < 140; ++high) {
      const std::vector<std::int64_t> points = inner_points({{low, high}, high});
      const bool right =
          points.back() == low && points.front() < high && (points.size() == 1 || points.front() > low);
      if (!right) FAIL(low << ".." << high);
    }
  }
  CHECK(inner_points({{1, 1}, 1}).empty());
  CHECK(inner_points({{8193, kUnbounded}, 16384}) == std::vector<std::int64_t>{8193});
}

TEST_CASE("a grouped layer's buckets end where its rows outgrow a batch") {
  CHECK(initial_buckets({}, {}).back().top == 16384);
  CHECK(initial_buckets(Product{.groups = 256}, {}).back().top == 512);
  CHECK(initial_buckets({}, {.max_m = 300}).back().top == 512);
}

TEST_CASE("an incumbent is beaten only beyond noise") {
  CHECK(beats_beyond_noise({9.8, 0.005, 9}, {10, 0.005, 9}));
  CHECK_FALSE(beats_beyond_noise({9.8, 0.05, 9}, {10, 0.05, 9}));
  CHECK_FALSE(beats_beyond_noise({9.99, 0, 9}, {10, 0, 9}));
}

TEST_CASE("the CPU is chosen only by name or where there is no GPU") {
  const Discovery cpu{Backend::cpu, {{.id = "cpu"}}};
  const Discovery gpus{Backend::cuda, {{"cuda:0", Backend::cuda}, {"cuda:1", Backend::cuda}}};
  const Discovery none{Backend::cuda, {}, "no driver"};
  const auto ids = [](const std::vector<Discovery>& discoveries, std::string_view wanted) {
    std::string text;
    for (const DeviceInfo& device : choose_devices(discoveries, wanted)) text += device.id + ' ';
    return text;
  };
  CHECK(ids({gpus, cpu}, "auto") == "cuda:0 ");
  CHECK(ids({gpus, cpu}, "all") == "cuda:0 cuda:1 ");
  CHECK(ids({gpus, cpu}, "cuda:1,cpu") == "cuda:1 cpu ");
  CHECK(ids({none, cpu}, "all") == "cpu ");
  CHECK_THROWS_WITH(ids({none, cpu}, "cuda:0"), mentions("no driver"));
  CHECK_THROWS_WITH(ids({gpus, cpu}, "cuda:1,cuda:1"), mentions("twice"));
  CHECK_THROWS_AS(ids({gpus, cpu}, ""), UsageError);
}
