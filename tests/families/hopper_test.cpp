#include <random>

#include "families/family.h"
#include "families/hopper/cost_model.h"
#include "families/hopper/space.h"
#include "helpers/products.h"
#include "helpers/testing.h"

namespace tilesweep::hopper {
namespace {

const DeviceInfo& h100() {
  static const DeviceInfo info{.backend = Backend::cuda,
                               .arch = "sm90",
                               .sm_count = 132,
                               .cache_bytes = 50 << 20,
                               .memory_gbps = 3352};
  return info;
}

std::vector<Tiling> space_of(std::int64_t m, std::int64_t n, std::int64_t k) {
  return search_space({}, dense_call({.m = m, .n = n, .k = k}), h100());
}

template <typename Predicate>
bool offers(const std::vector<Tiling>& space, Predicate predicate) {
  return std::ranges::any_of(space, predicate);
}

std::string refused_parameter(const nlohmann::json& edit) {
  const Family& family = family_named(kGemmA16W16);
  nlohmann::json config = family.default_config(4096, "sm90").to_json();
  config.merge_patch(edit);
  const auto parsed = family.parse(config, "sm90");
  return parsed.index() == 0 ? "" : std::get<1>(parsed).front().parameter;
}

}  // namespace

TEST_CASE("every shape has Hopper candidates, and each survives a trip through a table") {
  std::mt19937 random(7);
  const auto extent = [&](int bits) {
    return 1 + static_cast<std::int64_t>(random() % (1U << (random() % bits)));
  };
  for (const Family& family : bundled_families()) {
    if (!gemm_format(family)) continue;
    for (int trial = 0; trial < 8; ++trial) {
      const Product problem{family.name, DType::bf16,     extent(15),
                            extent(18),  16 * extent(11), format_of(family).grouped ? extent(8) : 1};
      CAPTURE(family.name, shape_text(problem));
      const Call call = dense_call(problem);
      const SearchSpace* kernel = family.spaces_for("sm90", call).front();
      const std::vector<Values> space = kernel->candidates(call, h100());
      REQUIRE_FALSE(space.empty());
      for (int i = 0; i < 10; ++i) {
        const Config config{kernel, space[random() % space.size()]};
        REQUIRE(std::get<Config>(family.parse(config.to_json(), "sm90")) == config);
        REQUIRE(kernel->estimate_us(config.values, call, h100()) > 0);
      }
    }
    for (std::int64_t m = 1; m <= 16384; m *= 2) {
      CHECK(family.parse(family.default_config(m, "sm90").to_json(), "sm90").index() == 0);
    }
  }
}

TEST_CASE("the tile, tail and cluster axes are all swept") {
  const auto large = space_of(4096, 8192, 2888);
  CHECK(offers(large, [](const Tiling& t) { return t.pair != 0; }));
  CHECK(offers(large, [](const Tiling& t) { return t.dynamic != 0 && t.multicast_ctas() > 1; }));
  CHECK(offers(large, [](const Tiling& t) { return t.ping_pong != 0; }));
  CHECK(offers(large, [&](const Tiling& t) { return t.group_size_m != large.front().group_size_m; }));
  const auto narrow = space_of(16, 256, 2040);
  CHECK(offers(narrow, [](const Tiling& t) { return t.swap != 0 && t.splits > 1; }));
  CHECK(offers(narrow, [](const Tiling& t) { return t.stream_weights != 0; }));
  CHECK(offers(narrow, [](const Tiling& t) { return t.peel_remainder != 0; }));
  CHECK(offers(narrow, [](const Tiling& t) { return t.host_tail != 0; }));
}

TEST_CASE("PAIR_CTA is pruned where the pair has no two tiles to work on") {
  CHECK_FALSE(offers(space_of(8, 4096, 4096), [](const Tiling& t) { return t.pair != 0; }));
  CHECK_FALSE(
      offers(space_of(384, 4096, 4096), [](const Tiling& t) { return t.pair != 0 && t.block_m == 128; }));
}

TEST_CASE("an illegal Hopper config names the parameter to change") {
  CHECK(refused_parameter(nlohmann::json::object()).empty());
  CHECK(refused_parameter({{"num_stages", 9}}) == "num_stages");
  CHECK(refused_parameter({{"num_stages", nullptr}}) == "num_stages");
  CHECK(refused_parameter({{"num_stage", 3}}) == "num_stage");
  CHECK(refused_parameter({{"BLOCK_SIZE_N", 100}}) == "BLOCK_SIZE_N");
  CHECK(refused_parameter({{"BLOCK_SIZE_M", 256}}) == "BLOCK_SIZE_N");
  CHECK(refused_parameter({{"BLOCK_SIZE_M", 64}}) == "BLOCK_SIZE_M");
  CHECK(refused_parameter({{"ctas_per_cga", {1, 2, 1}}}) == "PAIR_CTA");
  CHECK(refused_parameter({{"NUM_KSPLIT", 8}}) == "NUM_KSPLIT");
}

TEST_CASE("the cost model reads every coefficient of its data file, and each can be fitted") {
  const nlohmann::json& file = cost_coefficients("sm90").file;
  REQUIRE_FALSE(file.empty());
  for (const auto& item : file.items()) {
    INFO(item.key());
    CHECK(item.value() > 0);  // The fit multiplies a coefficient, so it could not move a zero.
    nlohmann::json lacking = file;
    lacking.erase(item.key());
    CHECK_THROWS_WITH(CostCoefficients{.file = lacking}, mentions(item.key()));
  }
  CHECK_THROWS_WITH(cost_coefficients("sm80"), mentions("sm80"));
}

TEST_CASE("at decode, large weights are read by one cluster alone") {
  const auto reads_again = [](std::int64_t m) {
    return [m](const Tiling& tiling) { return m > tiling.block_m * tiling.cluster_shape().m; };
  };
  for (const std::int64_t m : {9, 16, 64, 100, 128}) {
    CAPTURE(m);
    for (const auto& space : {space_of(m, 4096, 14336), space_of(m, 128, 1 << 17)}) {
      CHECK_FALSE(space.empty());
      CHECK_FALSE(offers(space, reads_again(m)));
    }
  }
  CHECK(offers(space_of(128, 256, 7168), reads_again(128)));
}

TEST_CASE("a split is never left without a K tile") {
  const Tiling running =
      specialize({.block_k = 64, .splits = 8}, {}, dense_call({.m = 1, .n = 64, .k = 136}));
  CHECK(running.splits == 3);
}

}  // namespace tilesweep::hopper
