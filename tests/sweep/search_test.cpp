#include <cmath>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "helpers/testing.h"
#include "support/files.h"
#include "sweep/replay.h"

using namespace tilesweep;

namespace {

struct RecordedSpace {
  std::vector<Candidate> candidates;
  std::vector<double> times_us;
};

// Four parameters of four values. The model knows the first two, and the first two decide the program.
RecordedSpace synthetic_space(unsigned seed, bool modelled) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> effect(0, 0.15);
  std::vector<double> effects(16);
  for (double& value : effects) value = effect(random);
  RecordedSpace space;
  for (int i = 0; i < 256; ++i) {
    const std::vector<int> levels{i % 4, i / 4 % 4, i / 16 % 4, i / 64};
    const double estimate = 10 * std::exp(effects[levels[0]] + effects[4 + levels[1]]);
    space.candidates.push_back({0, levels, modelled ? estimate : 0, i % 16});
    space.times_us.push_back(2 * estimate * std::exp(effects[8 + levels[2]] + effects[12 + levels[3]]));
  }
  return space;
}

Replay replay_of(const RecordedSpace& space, const Search::Limits& limits = {}) {
  Search search(space.candidates, limits);
  std::set<int> compiled;
  return replay_search(search, space.candidates, space.times_us, compiled);
}

// Rows of M,N,K,bm,wg,stages,split,pdl,us, from a kernel that has no cost model.
std::map<std::vector<int>, RecordedSpace> probe_sweep(const std::string& path) {
  std::map<std::vector<int>, RecordedSpace> spaces;
  std::ifstream file(path);
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    std::ranges::replace(line, ',', ' ');
    std::istringstream fields(line);
    std::vector<int> shape(3);
    std::vector<int> levels(5);
    for (int& value : shape) fields >> value;
    for (int& value : levels) fields >> value;
    levels[0] /= 8;
    spaces[shape].candidates.push_back({0, levels, 0, (levels[0] * 16 + levels[1]) * 16 + levels[2]});
    fields >> spaces[shape].times_us.emplace_back();
  }
  return spaces;
}

}  // namespace

TEST_CASE("the search finds what the cost model misses, and tries few configs") {
  const bool modelled = GENERATE(true, false);
  double loss = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    const RecordedSpace space = synthetic_space(seed, modelled);
    const Replay replay = replay_of(space);
    CHECK(replay.tried.size() <= 160);
    loss += replay.best_us / std::ranges::min(space.times_us) / 20;
  }
  CHECK(loss < 1.01);
}

TEST_CASE("an exhaustive search tries everything") {
  CHECK(replay_of(synthetic_space(1, true), {.exhaustive = true}).tried.size() == 256);
}

TEST_CASE("slow problems get fewer trials") {
  RecordedSpace space = synthetic_space(2, true);
  const std::size_t quick = replay_of(space).tried.size();
  for (double& us : space.times_us) us *= 1e5;
  CHECK(replay_of(space).tried.size() < std::min<std::size_t>(quick, 6));
}

TEST_CASE("with no model the search goes on until a config is right, and with one it gives up") {
  for (const bool modelled : {false, true}) {
    RecordedSpace space = synthetic_space(3, modelled);
    std::ranges::fill(space.times_us, 0);
    CHECK(replay_of(space).tried.size() == (modelled ? 32 : 256));
  }
}

TEST_CASE("with no model, a kernel that always fails is given up in a large space too") {
  RecordedSpace space;
  for (int i = 0; i < 1000; ++i) space.candidates.push_back({0, {i % 10, i / 10 % 10, i / 100}, 0, i});
  space.times_us.resize(space.candidates.size());
  CHECK(replay_of(space).tried.size() == 512);
}

TEST_CASE("the incumbent is tried however bad it looks") {
  RecordedSpace space = synthetic_space(4, true);
  space.candidates.push_back({0, {0, 0, 0, 0}, 1000, 99});
  space.times_us.push_back(1);
  Search search(space.candidates, {});
  search.require(256);
  std::set<int> compiled;
  CHECK(replay_search(search, space.candidates, space.times_us, compiled).best_us == 1);
  CHECK_FALSE(search.has_required_left());
}

TEST_CASE("on recorded H100 sweeps the winners are within 1% of the best on average") {
  const auto folder = environment("TILESWEEP_TEST_DATA");
  if (!folder) SKIP_TEST("TILESWEEP_TEST_DATA is not set");
  const auto spaces = probe_sweep(*folder + "/h100/probe-sweep-" + GENERATE("bf16.csv", "fp8.csv"));
  REQUIRE(spaces.size() >= 60);
  double loss = 0;
  std::size_t tried = 0;
  std::size_t recorded = 0;
  std::set<int> compiled;
  for (const auto& [shape, space] : spaces) {
    Search search(space.candidates, {});
    const Replay replay = replay_search(search, space.candidates, space.times_us, compiled);
    loss += replay.best_us / std::ranges::min(space.times_us) / static_cast<double>(spaces.size());
    tried += replay.tried.size();
    recorded += space.times_us.size();
  }
  CHECK(loss < 1.01);
  CHECK(3 * tried < recorded);
}

TEST_CASE("at the usual cost of a compile, the budgets are those that were chosen on the H100") {
  const CompileBudget usual(0.8);
  CHECK(usual.least_gain() == 4e-3);
  CHECK(usual.round_lag() == 14);
  for (const std::size_t cores : {2, 16, 64}) {
    for (std::size_t total = 1; total < 200; ++total) {
      const std::size_t open = (total + 1) / 2;
      REQUIRE(usual.programs_per_round(cores, open, total) ==
              std::clamp<std::size_t>(std::max(cores / open, 6 * cores / total), 3, 16));
    }
  }
}

TEST_CASE("a slower compiler is used less, and its searches still end near the best") {
  int previous_compiles = std::numeric_limits<int>::max();
  for (const double seconds : {0.3, 2.0, 10.0}) {
    CAPTURE(seconds);
    int compiles = 0;
    double loss = 0;
    for (unsigned seed = 0; seed < 20; ++seed) {
      const RecordedSpace space = synthetic_space(seed, true);
      Search search(space.candidates, {});
      std::set<int> compiled;
      const Replay replay =
          replay_search(search, space.candidates, space.times_us, compiled, CompileBudget(seconds));
      compiles += replay.compiles;
      loss += replay.best_us / std::ranges::min(space.times_us) / 20;
    }
    CHECK(compiles < std::exchange(previous_compiles, compiles));
    CHECK(loss < 1.01);
  }
  CHECK(CompileBudget(10).programs_per_round(16, 2, 100) == 8);  // Idle cores are still used.
}
