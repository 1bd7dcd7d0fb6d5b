#include <random>

#include "helpers/testing.h"
#include "launch/cluster.h"
#include "launch/grid_caps.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// From 1 to 2^bits, with every order of magnitude as likely as the next.
std::int64_t any_size(std::mt19937_64& random, int bits) {
  const std::uint64_t range = std::uint64_t{1} << (random() % (bits + 1));
  return static_cast<std::int64_t>(random() % range) + 1;
}

TEST_CASE("ctas_per_cga regroups the grid and num_ctas multiplies it") {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const Dim3 programs{any_size(random, 20), any_size(random, 8), any_size(random, 8)};
    const std::int64_t size = any_size(random, 3);
    const Geometry multiplied = with_clusters({.grid = programs}, {.num_ctas = size});
    REQUIRE(multiplied.grid.volume() == programs.volume() * size);
    const Geometry regrouped = with_clusters({.grid = multiplied.grid}, {.ctas_per_cga = Dim3{size, 1, 1}});
    REQUIRE(regrouped.grid == multiplied.grid);
    REQUIRE(regrouped.cluster == multiplied.cluster);

    const Dim3 cluster{any_size(random, 1), any_size(random, 1), any_size(random, 1)};
    const Dim3 whole = whole_clusters(programs, cluster);
    REQUIRE((whole.y >= programs.y && whole.y < programs.y + cluster.y));
    REQUIRE(with_clusters({.grid = whole}, {.ctas_per_cga = cluster}).grid == whole);
    if (whole != programs) {
      REQUIRE_THROWS_AS(with_clusters({.grid = programs}, {.ctas_per_cga = cluster}), UsageError);
    }
  }
}

TEST_CASE("impossible clusters are refused") {
  const Geometry launch{.grid = {16, 16, 1}};
  CHECK(with_clusters(launch, {}).cluster == Dim3{});
  CHECK_THROWS_WITH(with_clusters(launch, {kPairCta, 1}), mentions("not both"));
  CHECK_THROWS_WITH(with_clusters(launch, {.num_ctas = 0}), mentions("1 to 8"));
  CHECK_THROWS_WITH(with_clusters(launch, {.ctas_per_cga = Dim3{4, 4, 1}}), mentions("1 to 8"));
  CHECK_THROWS_WITH(with_clusters({.grid = {kMaxGridX, 1, 1}}, {.num_ctas = 2}), mentions("more than"));
}

TEST_CASE("each policy caps y as far as it must and no further") {
  std::mt19937_64 random(2);
  for (int i = 0; i < 5000; ++i) {
    const std::int64_t wanted = any_size(random, 34);
    const std::int64_t threads = any_size(random, 10);
    const std::int64_t plane = any_size(random, 21);
    const std::int64_t driver = std::min(wanted, kMaxGridYZ);
    const auto capped = [&](CapPolicy policy, Backend backend) {
      return cap_grid_y(wanted, threads, plane, {policy, backend, 132});
    };
    REQUIRE(capped(CapPolicy::never, Backend::hip) == driver);
    REQUIRE(capped(CapPolicy::overflow_only, Backend::cuda) == driver);

    const std::int64_t hip = capped(CapPolicy::overflow_only, Backend::hip);
    REQUIRE_NOTHROW(check_launch_limits({.grid = {plane, hip, 1}, .block = {threads, 1, 1}}, Backend::hip));
    REQUIRE((hip == driver || (hip + 1) * plane * threads > kMaxLaunchThreads));

    const std::int64_t always = capped(CapPolicy::always, Backend::cuda);
    REQUIRE((always >= 1 && always <= hip));
    REQUIRE((always == 1 || always * plane <= 132 * kCappedBlocksPerSm));
    REQUIRE((always == driver || (always + 1) * plane > 132 * kCappedBlocksPerSm));
  }
}

TEST_CASE("caps hold at their edges") {
  const GridCap hip{.backend = Backend::hip};
  CHECK(cap_grid_x(1 << 24, 256, 1, hip) == (1 << 24) - 1);
  CHECK(cap_grid_x(kMaxGridX + 1, 256, 1, {}) == kMaxGridX);
  CHECK(cap_grid_y(0, 256, 1, hip) == 0);
  CHECK_THROWS_WITH(cap_grid_y(1, 1024, kMaxGridX * kMaxGridYZ, hip), mentions("2^32"));
}

TEST_CASE("a launch past a driver's limit is refused by name") {
  const Geometry huge{.grid = {1 << 24, 1, 1}, .block = {256, 1, 1}};
  CHECK_NOTHROW(check_launch_limits(huge, Backend::cuda));
  CHECK_THROWS_WITH(check_launch_limits(huge, Backend::hip), mentions("2^32"));
  CHECK_THROWS_WITH(check_launch_limits({.grid = {1, 65536, 1}}, Backend::cuda), mentions("grid"));
  CHECK_THROWS_WITH(check_launch_limits({.grid = {0, 1, 1}}, Backend::cuda), mentions("grid"));
  CHECK_THROWS_WITH(check_launch_limits({.block = {64, 32, 1}}, Backend::cuda), mentions("1024 threads"));
  CHECK_THROWS_WITH(check_launch_limits({.grid = kPairCta, .cluster = kPairCta}, Backend::hip),
                    mentions("clusters"));
}

}  // namespace
}  // namespace tilesweep
