#include "sweep/task.h"

#include <algorithm>
#include <unordered_map>

#include "sweep/search/space.h"

namespace tilesweep {
namespace {

// The time for screening one problem.
constexpr double kScreeningSeconds = 0.08;
constexpr double kCpuScreeningSeconds = 0.4;
// A kernel that takes longer than this has fewer finalists, and one final round.
constexpr double kCostlyUs = 1000;
constexpr std::size_t kFinalists = 6;
constexpr std::size_t kFewFinalists = 3;
// A manifest's kernel that is quicker than this is checked on all the data whether it is a finalist or not.
constexpr double kAlwaysConfirmedUs = 20'000;

// Finishing can take this much longer than expected.
constexpr double kFinishingMargin = 1.3;

// The vendor's other algorithms are tried if its default is within this of the best time. A brief or
// costly search tries them only if the default is the best.
constexpr double kCloseVendor = 1.05;

bool is_users(const Config& config) { return config.space->origin() == Origin::user; }
bool is_manifests(const Config& config) {
  return is_users(config) && dynamic_cast<const Kernel*>(config.space) != nullptr;
}
bool is_vendors(const Config& config) { return config.space->origin() == Origin::vendor; }

}  // namespace

SearchTask::SearchTask(SearchHistory& history, CompilePool& pool, Depth depth,
                       std::optional<Config> incumbent)
    : history_(history),
      pool_(pool),
      exhaustive_(depth == Depth::exhaustive),
      brief_(depth == Depth::brief),
      incumbent_(std::move(incumbent)) {}

std::size_t SearchTask::place_of(const Config& config) {
  return std::ranges::find(configs_, config) - configs_.begin();
}

bool SearchTask::open(const SliceLimits& limits, const TablesInUse& tables) {
  const Family& family = *history_.subject().family;
  const DeviceInfo& device = history_.subject().provenance.device;
  const Call& call = history_.call();
  const std::optional<Config> winner = history_.winner();
  const bool finished =
      winner && history_.verdict()->effort >= (exhaustive_ ? Effort::exhaustive : Effort::searched);
  // A manifest can gain values and keep its hash.
  if (finished && !is_users(*winner) && history_.to_retry().empty()) return false;

  configs_ = ranked_configs(family, call, device, exhaustive_);
  std::erase_if(configs_, [this](const Config& config) { return !history_.subject().allows(config); });
  defaults_ = pool_.kernels().default_configs(history_.subject().problem, device);
  std::erase_if(defaults_, [this](const Config& config) { return !history_.subject().allows(config); });
  for (const Config& config : defaults_) {
    if (place_of(config) == configs_.size()) configs_.push_back(config);
  }
  if (configs_.empty()) throw UsageError("{} has no config for it", family.name);
  if (winner) incumbent_ = winner;
  if (!incumbent_) incumbent_ = tables.config_for(family, call);
  if (incumbent_ && !history_.subject().allows(*incumbent_)) incumbent_.reset();
  if (incumbent_ && !is_vendors(*incumbent_) && place_of(*incumbent_) == configs_.size())
    configs_.push_back(*incumbent_);
  std::unordered_map<const Build*, int> programs;
  for (const Config& config : configs_) {
    const Build* const build = &pool_.find(config, history_.subject().problem, call);
    const auto [program, fresh] = programs.try_emplace(build, static_cast<int>(builds_.size()));
    if (fresh) builds_.push_back(build);
    candidates_.emplace_back(describe_candidate(family, config, call, device)).program = program->second;
  }
  start_search(history_.verdict() && !history_.verdict()->winner);
  if (finished && !search_->has_required_left()) return false;
  learn_from(limits.neighbours);
  request_programs(limits);
  search_->pause();
  return true;
}

void SearchTask::start_search(bool retry_failures) {
  const Search::Limits usual{exhaustive_, history_.on_cpu() ? kCpuScreeningSeconds : kScreeningSeconds};
  search_.emplace(candidates_, brief_ ? Search::Limits{false, usual.seconds / 8, 14, 1} : usual);
  if (incumbent_ && !is_vendors(*incumbent_)) search_->require(place_of(*incumbent_));
  for (const Config& config : defaults_) search_->require(place_of(config));
  if (history_.measurements().empty() && history_.to_retry().empty()) return;
  for (std::size_t i = 0; i < configs_.size(); ++i) {
    if (!history_.to_retry().empty() && history_.to_retry().contains(configs_[i].text())) search_->require(i);
    const Measurement* const known = history_.find(configs_[i]);
    if (known == nullptr) continue;
    if (known->status == Status::ok) {
      // It took about this many launches.
      search_->observe(i, known->time_us, 1e-6 * known->time_us * (known->samples + 2));
    } else if (!retry_failures || known->status == Status::wrong || known->status == Status::crash) {
      search_->observe(i, std::nullopt, 0);
    }
  }
}

void SearchTask::learn_from(std::span<const Neighbour> neighbours) {
  // The surrogate's time and memory grow with the candidates times the trials that it learns from.
  constexpr std::size_t kMostEntries = 6'000'000;
  const auto candidate_of = [this](const std::string& text) {
    const std::optional<Config> config = stored_config(history_.subject(), text);
    return config ? place_of(*config) : configs_.size();
  };
  std::vector<RelatedProblem> related;
  std::size_t trials_left = kMostEntries / configs_.size();
  for (const auto& [offset, findings] : neighbours) {
    for (const std::string& leader : findings->leaders) {
      if (const std::size_t i = candidate_of(leader); i < configs_.size()) search_->suggest(i);
    }
    if (findings->sample.empty() || findings->sample.size() > trials_left) continue;
    trials_left -= findings->sample.size();
    RelatedProblem& problem = related.emplace_back(RelatedProblem{offset, {}});
    for (const auto& [config, us] : findings->sample) {
      if (const std::size_t i = candidate_of(config); i < configs_.size()) problem.trials.push_back({i, us});
    }
  }
  search_->learn_from(std::move(related));
}

Search::Ready SearchTask::is_compiled() const {
  return [this](int program) { return builds_[program]->finished.load(); };
}

void SearchTask::request_programs(const SliceLimits& limits) {
  const auto is_requested = [this](int program) { return builds_[program]->requested.load(); };
  for (const std::size_t i :
       search_->programs_to_compile(limits.programs, limits.least_gain, is_compiled(), is_requested)) {
    awaited_.push_back(&pool_.request(configs_[i], history_.subject().problem, limits.rank));
  }
}

bool SearchTask::ready() const {
  const auto is_finished = [](const Build* build) { return build->finished.load(); };
  if (std::ranges::all_of(awaited_, is_finished)) return true;
  // A user's config that is slow to compile is mostly one that spills, so the search goes on meanwhile. It
  // ends only once the configs that it must measure have compiled.
  const auto now = std::chrono::steady_clock::now();
  return is_users(configs_.front()) &&
         std::ranges::all_of(
             awaited_,
             [&](const Build* build) { return build->finished || now > build->overdue_at.load(); }) &&
         (std::ranges::any_of(awaited_, is_finished) || (search_->found() && !search_->has_required_left()));
}

double SearchTask::finishing_seconds() const {
  // Up to three references, and the checks and the round of the leader and the incumbent.
  const double launches = incumbent_ ? 20 : 4;
  return has_result()
             ? kFinishingMargin * (0.01 + 3 * reference_seconds_ + 1e-6 * launches * search_->best_us())
             : 0;
}

void SearchTask::try_candidate(Measurer& measurer, std::size_t i) {
  const Config& config = configs_[i];
  const std::optional<Attempt>& unbuilt = builds_[candidates_[i].program]->failure;
  const double references_before = measurer.reference_seconds();
  double seconds = 0;
  Attempt attempt;
  {
    const ScopedTimer timer(seconds, measurer);
    attempt = unbuilt ? *unbuilt : measurer.screen(history_.subject(), config, search_->best_us());
    history_.record(config, attempt);
  }
  reference_seconds_ = std::max(reference_seconds_, measurer.reference_seconds() - references_before);
  if (attempt.status == Status::ok && is_manifests(config) && attempt.timing.us < kAlwaysConfirmedUs) {
    const Attempt confirmation = measurer.confirm(history_.subject(), config, attempt.timing.us, true);
    if (confirmation.status != Status::ok) history_.record(config, confirmation);
  }
  search_->observe(i, history_.time_of(config), seconds);
}

// Its algorithms need no compile and have no cost model, so they stay out of the search.
void SearchTask::screen_vendor(Measurer& measurer, bool out_of_time) {
  const Subject& subject = history_.subject();
  const std::vector<Config> offered =
      subject.family->vendor_candidates(history_.call(), subject.provenance.device);
  if (offered.empty()) return;
  const auto screen = [&](const Config& config) {
    if (history_.find(config) == nullptr)
      history_.record(config, measurer.screen(subject, config, search_->best_us()));
  };
  if (incumbent_ && is_vendors(*incumbent_)) screen(*incumbent_);
  screen(offered.front());
  const double limit_us = (has_short_final() ? 1 : kCloseVendor) * search_->best_us();
  const bool close = !search_->found() || history_.time_of(offered.front()).value_or(0) < limit_us;
  if (exhaustive_ || (close && !out_of_time)) std::ranges::for_each(offered, screen);
}

bool SearchTask::is_power_bound() const {
  // With fewer rows to each weight the tensor cores wait for memory, and a shorter kernel for its launch.
  constexpr std::int64_t kFewestRows = 1024;
  constexpr double kShortestUs = 100;
  const Subject& subject = history_.subject();
  return !history_.on_cpu() && subject.family->operation->work(subject.call).flops > 0 &&
         subject.problem.m >= kFewestRows && search_->best_us() >= kShortestUs;
}

bool SearchTask::has_short_final() const {
  return brief_ || (!exhaustive_ && search_->best_us() > kCostlyUs);
}

bool SearchTask::screen(Measurer& measurer, const SliceLimits& limits) {
  const WallClock clock;
  learn_from(limits.neighbours);
  while (!limits.out_of_time || !search_->found()) {
    std::optional<std::size_t> next = search_->next(is_compiled());
    if (!next) {
      request_programs(limits);
      if (!awaited_.empty()) return false;
      next = search_->next(is_compiled());
    }
    if (!next) break;
    try_candidate(measurer, *next);
    const double limit = std::min(limits.seconds, limits.remaining - finishing_seconds());
    if (!limits.out_of_time && search_->found() && clock.seconds() > limit) return false;
  }
  screen_vendor(measurer, limits.out_of_time);
  return true;
}

bool SearchTask::run_slice(Measurer& measurer, const SliceLimits& limits, TimeSpent& spent,
                           const Notify& notify) {
  awaited_.clear();
  {
    const ScopedTimer timer(spent.screening, measurer);
    const bool screened = screen(measurer, limits);
    search_->pause();
    if (!screened) return false;
  }
  const ScopedTimer timer(spent.finals, measurer);
  return decide(measurer, limits.out_of_time, notify);
}

bool SearchTask::decide(Measurer& measurer, bool out_of_time, const Notify& notify) {
  const std::size_t finalists = has_short_final() ? kFewFinalists : kFinalists;
  // The comparison across its bucket checks any other finalist that the table may get.
  const Checked level = brief_ ? Checked::exact_data : Checked::all_data;
  const bool with_vendor = !out_of_time;
  using enum FinalRound::Length;
  const FinalRound::Length length = brief_ ? brief : !out_of_time && is_power_bound() ? sustained : usual;
  FinalRound finals(history_, measurer, incumbent_, notify, length);
  finals.add_leaders(out_of_time ? 1 : finalists, level);
  for (const Config& config : defaults_) finals.add_incumbent(config, level);
  if (const std::optional<Config> vendor = history_.vendor_default(); vendor && !finals.empty()) {
    // A table is checked against the vendor's default, and may be exported without the vendor's library.
    finals.add(*vendor, level);
    const std::vector<Config> leaders = history_.leaders(history_.measurements().size());
    if (const auto ours = std::ranges::find_if_not(leaders, is_vendors); ours != leaders.end())
      finals.add(*ours, level);
  }
  if (!out_of_time || incumbent_ || !defaults_.empty()) finals.time_in_turn(with_vendor);
  if (!out_of_time && !has_short_final() && length == usual && finals.add_faster_screened(finalists / 2))
    finals.time_in_turn(with_vendor);
  finals.check_winner();
  if (finals.empty() && search_->found()) {
    // Every config that passed screening has failed a later check, so the search starts again without them.
    start_search(false);
    return false;
  }
  finals.conclude(out_of_time ? Effort::cut_short : exhaustive_ ? Effort::exhaustive : Effort::searched);
  return true;
}

}  // namespace tilesweep
