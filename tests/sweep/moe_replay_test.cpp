// fused_moe_h100.csv has the microseconds of vLLM 0.26's fused MoE layer at Qwen3-30B-A3B's size, in bf16 on
// an H100, for each config of its tuner's space that fits and each of its batch sizes. GROUP_SIZE_M was a
// run-time argument. A tile that was 2.5 times slower than the best has one time for all GROUP_SIZE_M, and 0
// marks the tiles of over 64 rows, which were not timed for 4 tokens or fewer.
#include <fstream>
#include <numeric>
#include <random>
#include <set>
#include <sstream>

#include "helpers/testing.h"
#include "sweep/search/compile_budget.h"
#include "sweep/search/search.h"

namespace tilesweep {
namespace {

struct MoeSweep {
  std::vector<int> ms{1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};
  std::vector<Candidate> candidates;
  std::vector<std::vector<double>> times_us;  // By candidate and then by M.
};

MoeSweep read_moe_sweep(unsigned seed) {
  const std::vector<std::vector<int>> values{
      {16, 32, 64, 128, 256}, {32, 64, 128, 256}, {64, 128, 256}, {4, 8}, {2, 3, 4, 5}, {1, 16, 32, 64}};
  std::ifstream file(TILESWEEP_SOURCE_DIR "/tests/sweep/fused_moe_h100.csv");
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  std::shuffle(lines.begin() + 1, lines.end(), std::mt19937(seed));
  MoeSweep sweep;
  for (std::string& line : std::span(lines).subspan(1)) {
    std::ranges::replace(line, ',', ' ');
    std::istringstream fields(line);
    Candidate candidate{.program = static_cast<int>(sweep.candidates.size())};
    for (const std::vector<int>& allowed : values) {
      int value = 0;
      fields >> value;
      candidate.levels.push_back(static_cast<int>(std::ranges::find(allowed, value) - allowed.begin()));
    }
    sweep.candidates.push_back(candidate);
    for (double& us : sweep.times_us.emplace_back(sweep.ms.size())) fields >> us;
  }
  return sweep;
}

// The searches of all M take turns, and each one's compiles arrive for its next turn.
class LayerReplay {
 public:
  explicit LayerReplay(const MoeSweep& sweep) : sweep_(sweep) {
    for (std::size_t m = 0; m < sweep.ms.size(); ++m) problems_.push_back({Search(sweep.candidates, {})});
    for (bool busy = true; std::exchange(busy, false);) {
      for (std::size_t m = problems_.size(); m-- > 0;) busy = take_turn(m) || busy;
    }
  }

  std::size_t compiles() const { return requested_.size(); }
  // How much slower than the best each M's winner is.
  std::vector<double> losses() const {
    std::vector<double> losses;
    for (std::size_t m = 0; m < problems_.size(); ++m) {
      double best = problems_[m].search.best_us();
      for (const std::vector<double>& times : sweep_.times_us)
        best = times[m] > 0 ? std::min(best, times[m]) : best;
      losses.push_back(problems_[m].search.best_us() / best - 1);
    }
    return losses;
  }

 private:
  struct Progress {
    Search search;
    std::vector<Trial> trials = {};
    std::vector<std::size_t> awaited = {};
    bool done = false;
  };
  using Program = std::pair<int, int>;

  // Triton compiles the kernel anew for 1 token, for up to 4, and for more.
  Program program_at(std::size_t m, int program) const {
    return {sweep_.ms[m] == 1 ? 0 : sweep_.ms[m] <= 4 ? 1 : 2, program};
  }

  std::vector<RelatedProblem> related_to(std::size_t m) const {
    std::vector<RelatedProblem> related;
    for (std::size_t other = m < 2 ? 0 : m - 2; other < std::min(m + 3, problems_.size()); ++other) {
      if (other != m)
        related.push_back({{2 * std::log(1.0 * sweep_.ms[other] / sweep_.ms[m])}, problems_[other].trials});
    }
    return related;
  }

  bool take_turn(std::size_t m) {
    Search& search = problems_[m].search;
    std::vector<Trial>& trials = problems_[m].trials;
    std::vector<std::size_t>& awaited = problems_[m].awaited;
    bool& done = problems_[m].done;
    if (done) return false;
    for (const std::size_t i : awaited) compiled_.insert(program_at(m, static_cast<int>(i)));
    const auto ready = [&](int program) { return compiled_.contains(program_at(m, program)); };
    const auto requested = [&](int program) { return requested_.contains(program_at(m, program)); };
    search.learn_from(related_to(m));
    const CompileBudget budget(1.2);
    const auto measure = [&] {
      while (const auto i = search.next(ready)) {
        const double us = sweep_.times_us[*i][m];
        trials.push_back({*i, us > 0 ? std::optional(us) : std::nullopt});
        search.observe(*i, trials.back().us, 0.01 + 5e-6 * us);
      }
    };
    measure();
    awaited = search.programs_to_compile(budget.programs_per_round(16, 18, 18), budget.least_gain(), ready,
                                         requested);
    for (const std::size_t i : awaited) requested_.insert(program_at(m, static_cast<int>(i)));
    done = awaited.empty();
    if (done) measure();
    search.pause();
    return true;
  }

  const MoeSweep& sweep_;
  std::vector<Progress> problems_;
  std::set<Program> requested_;
  std::set<Program> compiled_;
};

}  // namespace

TEST_CASE("on a recorded sweep of a Triton kernel, winners are near the best for a seventh of the compiles") {
  const MoeSweep sweep = read_moe_sweep(GENERATE(0U, 1U));
  REQUIRE(sweep.candidates.size() > 1200);
  const LayerReplay replay(sweep);
  const std::vector<double> losses = replay.losses();
  CHECK(std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size()) < 0.01);
  CHECK(std::ranges::max(losses) < 0.05);
  CHECK(7 * replay.compiles() < 3 * sweep.candidates.size());
}

TEST_CASE("what a similar problem has measured guides the first trials") {
  const MoeSweep sweep = read_moe_sweep(0);
  constexpr std::size_t kKnown = 16;
  constexpr std::size_t kNew = 17;
  RelatedProblem known{{2 * std::log(1.0 * sweep.ms[kKnown] / sweep.ms[kNew])}, {}};
  for (std::size_t i = 0; i < 200; ++i) known.trials.push_back({i, sweep.times_us[i][kKnown]});
  const Surrogate surrogate(sweep.candidates, {}, {&known, 1});
  std::size_t favourite = known.trials.size();
  std::vector<double> times;
  for (std::size_t i = favourite; i < sweep.candidates.size(); ++i) {
    times.push_back(sweep.times_us[i][kNew]);
    if (surrogate.mean(i) < surrogate.mean(favourite)) favourite = i;
  }
  std::ranges::sort(times);
  CHECK(sweep.times_us[favourite][kNew] < times[times.size() / 50]);
}

}  // namespace tilesweep
