#include <random>

#include "families/family.h"
#include "families/portable/plan.h"
#include "helpers/products.h"
#include "helpers/testing.h"
#include "launch/grid_caps.h"

namespace tilesweep::portable {
namespace {

class RecordedFunction final : public Function {
 public:
  void launch(const Geometry& geometry, void** arguments, Stream, Overlap) const override {
    launched = geometry;
    given = *static_cast<const Arguments*>(arguments[0]);
  }
  int resident_clusters(const Geometry&) const override { return 100; }

  mutable Geometry launched;
  mutable Arguments given{};
};

DeviceInfo device_of(const std::string& arch) {
  return {.backend = arch.starts_with("sm") ? Backend::cuda : Backend::hip,
          .arch = arch,
          .sm_count = 132,
          .memory_gbps = 3350};
}

}  // namespace

TEST_CASE("the portable kernel has legal configs for any shape on every GPU") {
  const std::string arch =
      GENERATE("sm80", "sm86", "sm89", "sm100", "sm120", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201");
  const bool has_fp8 = arch != "sm80" && arch != "sm86" && arch != "gfx90a" && arch != "gfx1100";
  std::mt19937 random(5);
  const auto extent = [&] {
    return std::int64_t{1} + static_cast<std::int64_t>(random() % (1U << random() % 17));
  };
  for (const Family& family : bundled_families()) {
    if (!gemm_format(family)) continue;
    INFO(family.name << " on " << arch);
    if (format_of(family).is_fp8() && !has_fp8) {
      CHECK_THROWS_WITH(family.spaces_for(arch), mentions("has no kernel for"));
      continue;
    }
    for (const std::int64_t m : {std::int64_t{1}, extent(), std::int64_t{100000}}) {
      const Call call =
          dense_call({.m = m, .n = extent(), .k = extent(), .groups = format_of(family).grouped ? 9 : 1});
      std::vector<Config> configs = family.candidates(call, device_of(arch));
      CHECK_FALSE(configs.empty());
      configs.push_back(family.default_config(m, arch));
      CHECK(std::ranges::none_of(configs, [&](const Config& config) {
        return config.space->check_config(config.values, arch).has_value();
      }));
    }
  }
}

TEST_CASE("on sm90 the portable kernel is the fallback, and otherwise a few more candidates") {
  const Family& family = family_named(kGemmA16W16);
  const std::int64_t m = GENERATE(1, 200, 4096);
  const auto is_portable = [](const Config& config) { return config.space->name() == "portable"; };
  CHECK(is_portable(family.best_estimate(dense_call({.m = m, .n = 4096, .k = 4095}), device_of("sm90"))));
  const Call aligned = dense_call({.m = m, .n = 4096, .k = 4096});
  CHECK_FALSE(is_portable(family.best_estimate(aligned, device_of("sm90"))));
  CHECK(std::ranges::count_if(family.candidates(aligned, device_of("sm90")), is_portable) == 3);
}

TEST_CASE("a portable config that the GPU cannot run is refused by parameter") {
  const auto refused_parameter = [](const Tiling& tiling, const char* arch, bool grouped = false) {
    return check_tiling(tiling, {.grouped = grouped}, Target::of(arch)).value_or(ConfigError{}).parameter;
  };
  CHECK(refused_parameter({.splits = 2}, "sm90").empty());
  CHECK(refused_parameter({.splits = 2}, "sm80") == "NUM_KSPLIT");
  CHECK(refused_parameter({.dynamic = 1}, "sm100").empty());
  CHECK(refused_parameter({.dynamic = 1}, "sm90") == "SCHEDULER");
  CHECK(refused_parameter({.dynamic = 1}, "sm100", true) == "SCHEDULER");
  CHECK(refused_parameter({.warps_k = 4}, "sm90") == "BLOCK_SIZE_K");
  CHECK(refused_parameter({.block_m = 16, .block_n = 16}, "sm90") == "num_warps");
  CHECK(refused_parameter({.stages = 4}, "sm86") == "num_stages");
  CHECK(refused_parameter({.block_k = 256}, "gfx942") == "BLOCK_SIZE_K");
  CHECK(refused_parameter({.block_k = 256}, "gfx950").empty());
}

TEST_CASE("the portable grid stays under HIP's 2^32 threads, and strides over the rest") {
  const auto function = std::make_shared<RecordedFunction>();
  const Call call = dense_call({.m = 1 << 28, .n = 64, .k = 16});
  make_plan({.block_m = 8}, {}, call, device_of("gfx942"), function)->launch({}, nullptr);
  CHECK_NOTHROW(check_launch_limits(function->launched, Backend::hip));
  CHECK(function->given.clusters == function->launched.grid.x);
  CHECK(function->given.clusters < function->given.tiles_m);
}

}  // namespace tilesweep::portable
