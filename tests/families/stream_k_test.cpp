#include "families/hopper/stream_k.h"

#include <map>
#include <random>

#include "helpers/testing.h"

namespace tilesweep::hopper {
namespace {

std::vector<WorkUnit> units_of(const StreamK& schedule, int cluster) {
  std::vector<WorkUnit> units;
  WorkUnit unit{};
  for (int index = cluster; schedule.locate(cluster, index, unit); index += schedule.clusters)
    units.push_back(unit);
  return units;
}

// The first rule of the kernel's that the schedule breaks, or nothing.
std::string broken_rule(const StreamK& schedule) {
  std::vector<int> done(schedule.tiles);  // K tiles so far.
  std::map<int, int> head_owner;          // By tile.
  int most_work = 0;
  for (int cluster = 0; cluster < schedule.clusters; ++cluster) {
    const std::vector<WorkUnit> units = units_of(schedule, cluster);
    if (units.empty()) return "a cluster has no work";
    int work = 0;
    int heads = 0;
    for (const WorkUnit& unit : units) {
      if (unit.tile < 0 || unit.tile >= schedule.tiles || unit.k.count < 1) return "a unit is out of range";
      if (unit.last != (&unit == &units.back())) return "the last unit is not marked";
      if (unit.k.first != done[unit.tile]) return "K is not taken in order";
      if (unit.k.first > 0 && unit.k.first % schedule.granule != 0) return "a cut splits a granule";
      if (unit.k.first > 0 && (!unit.last || head_owner.at(unit.tile) != cluster - schedule.chains))
        return "a tail does not come last, from the cluster before in the chain";
      done[unit.tile] += unit.k.count;
      if (done[unit.tile] < schedule.k_tiles && (++heads > 1 || unit.k.first > 0)) return "a slot is reused";
      head_owner[unit.tile] = cluster;
      work += unit.k.count;
    }
    most_work = std::max(most_work, work);
  }
  if (std::ranges::count(done, schedule.k_tiles) != schedule.tiles) return "a tile is unfinished";
  const int waves = (schedule.tiles + schedule.clusters - 1) / schedule.clusters;
  return most_work > waves * schedule.k_tiles + schedule.granule ? "it is slower than whole tiles" : "";
}

}  // namespace

TEST_CASE("stream-K takes every K tile once and in order, and waits only for earlier clusters") {
  std::mt19937 random(3);
  int shared = 0;
  for (int i = 0; i < 1500; ++i) {
    const int clusters = i % 3 == 0 ? 132 : 1 + static_cast<int>(random() % 140);
    const int tiles = clusters + static_cast<int>(random() % (3 * clusters));
    const int k_tiles = 1 + static_cast<int>(random() % (i % 2 == 0 ? 20 : 300));
    const int slices = 1 << random() % 3;
    const StreamK schedule = share_last_wave(tiles, k_tiles, clusters, slices, i % 5 < 2 ? 4 / slices : 1);
    shared += schedule.chains > 0 ? 1 : 0;
    const std::string rule = broken_rule(schedule);
    if (!rule.empty()) FAIL(rule << ": " << tiles << " tiles of " << k_tiles << " on " << clusters);
  }
  CHECK(shared > 700);
}

TEST_CASE("stream-K ends a wave and a half in that time") {
  const StreamK schedule = share_last_wave(198, 64, 132, 1, 1);
  for (int cluster = 0; cluster < 132; ++cluster) {
    int work = 0;
    for (const WorkUnit& unit : units_of(schedule, cluster)) work += unit.k.count;
    REQUIRE(work == 96);
  }
}

TEST_CASE("tiles stay whole in a single wave, in full waves and where K is short") {
  CHECK(share_last_wave(100, 64, 132, 1, 1).chains == 0);
  CHECK(share_last_wave(264, 64, 132, 1, 1).chains == 0);
  CHECK(share_last_wave(198, 4, 132, 1, 1).chains == 0);
}

}  // namespace tilesweep::hopper
