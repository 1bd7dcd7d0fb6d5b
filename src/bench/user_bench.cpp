#include "bench/user_bench.h"

#include <algorithm>

#include "configs/nearest/nearest_lookup.h"
#include "sweep/device_choice.h"
#include "sweep/workers/compile_pool.h"
#include "sweep/workers/measurer.h"

namespace tilesweep {
namespace {

// {"file", "key", "tuned", "config"}, as the loader of the family's library would choose, or else null.
nlohmann::json look_up_choice(const std::string& root, const Problem& problem, const DeviceInfo& device) {
  if (root.empty()) return {};
  const FamilyName family = FamilyName::parse(problem.family);
  if (takes_nearest_m(family.library)) {
    const NearestName name = NearestName::of(family, problem.key, device.name);
    const std::optional<std::filesystem::path> file = find_nearest_file(root, name, {});
    if (!file) return {};
    const NearestTable table = open_nearest_table(root / *file, name);
    const NearestTable::Entry* const entry = table.serving(problem.m);
    if (entry == nullptr) return {};
    return {{"file", file->string()}, {"key", entry->key}, {"tuned", true}, {"config", table.config(*entry)}};
  }
  TableQuery query = TableQuery::of(problem, device.arch).as_asked_by(family.library);
  query.family = family.bare;
  const std::optional<TableChoice> choice = ConfigTree(tree_root(root)).lookup(query);
  if (!choice) return {};
  return {{"file", choice->file},
          {"key", choice->key.text()},
          {"tuned", choice->tuned && !choice->estimated},
          {"config", choice->config()}};
}

Config config_of_choice(const nlohmann::json& choice, const Subject& subject) {
  const Family& family = *subject.family;
  nlohmann::json given = choice.at("config");
  // A library's own files hold settings that its Tunable leaves alone.
  if (FamilyName::parse(family.name).library != Library::tilesweep) {
    const std::vector<Parameter>& parameters = family.spaces.front()->parameters();
    for (const auto& item : choice.at("config").items()) {
      if (std::ranges::count(parameters, item.key(), &Parameter::name) == 0) given.erase(item.key());
    }
  }
  const std::string place =
      fmt::format("{}: {}", choice.at("file").get<std::string>(), choice.at("key").get<std::string>());
  const auto parsed = family.parse(given, subject.provenance.device.arch);
  if (const auto* errors = std::get_if<std::vector<ConfigError>>(&parsed))
    throw UsageError("{}: {} {}", place, errors->front().parameter, errors->front().reason);
  if (!subject.allows(std::get<Config>(parsed)))
    throw UsageError("{}: it breaks a constraint at this shape", place);
  return std::get<Config>(parsed);
}

// One problem, with what is timed at it.
struct BenchCase {
  Subject subject;
  BenchRow row;
  std::vector<Config> chosen;  // By each tree.
  std::vector<Config> defaults;
};

BenchCase plan_case(const KernelProvider& kernels, const Problem& problem, const DeviceInfo& device,
                    const std::vector<std::string>& trees) {
  const Family& family = kernels.family(problem.family);
  BenchCase bench_case{{&family,
                        problem,
                        family.call_for(problem),
                        {device, family.hash(device.arch)},
                        kernels.constraints(),
                        {problem.m, problem.m}},
                       {problem}};
  try {
    bench_case.defaults = kernels.default_configs(problem, device);
    std::erase_if(bench_case.defaults,
                  [&](const Config& config) { return !bench_case.subject.allows(config); });
    for (const std::string& tree : trees) {
      nlohmann::json choice = look_up_choice(tree, problem, device);
      if (choice.is_null() && bench_case.defaults.empty())
        throw UsageError("{}",
                         tree.empty() ? "name its tables with --configs" : tree + " has no table for it");
      bench_case.chosen.push_back(choice.is_null() ? bench_case.defaults.front()
                                                   : config_of_choice(choice, bench_case.subject));
      if (choice.is_null())
        choice = {
            {"file", ""}, {"key", ""}, {"tuned", false}, {"config", bench_case.defaults.front().to_json()}};
      if (bench_case.row.choice.is_null()) bench_case.row.choice = std::move(choice);
    }
  } catch (const UsageError& error) {
    bench_case.row.failure = error.what();
  }
  return bench_case;
}

void time_case(BenchCase& bench_case, Measurer& measurer, const BenchSettings& settings) {
  std::vector<Config> configs;
  double slowest_us = 0;
  const auto add = [&](const Config& config) {
    if (std::ranges::count(configs, config) > 0) return Attempt();
    Attempt attempt = measurer.screen(bench_case.subject, config, 0);
    slowest_us = std::max(slowest_us, attempt.timing.us);
    if (attempt.status == Status::ok)
      attempt = measurer.confirm(bench_case.subject, config, slowest_us, true);
    if (attempt.status == Status::ok) configs.push_back(config);
    return attempt;
  };
  for (const Config& config : bench_case.chosen) {
    const Attempt attempt = add(config);
    if (attempt.status == Status::ok) continue;
    bench_case.row.failure = fmt::format("{}: {}", status_name(attempt.status), attempt.log);
    return;
  }
  std::erase_if(bench_case.defaults, [&](const Config& config) { return add(config).status != Status::ok; });

  const RoundResult round = measurer.time_in_turn(bench_case.subject, configs, slowest_us, false,
                                                  settings.seconds, settings.sustained);
  const auto timing_of = [&](const Config& config) {
    return round.timings[std::ranges::find(configs, config) - configs.begin()];
  };
  BenchRow& row = bench_case.row;
  row.ours = timing_of(bench_case.chosen.front());
  std::ranges::transform(std::span(bench_case.chosen).subspan(1), std::back_inserter(row.others), timing_of);
  for (const Config& config : bench_case.defaults) {
    if (!row.vendor || timing_of(config).us < row.vendor->us) row.vendor = timing_of(config);
  }
  row.from_vendor = std::ranges::count(bench_case.defaults, bench_case.chosen.front()) > 0;
}

}  // namespace

UserBench bench_user_kernel(const KernelProvider& kernels, const std::vector<Problem>& problems,
                            const std::string& device, const std::string& tables,
                            const BenchSettings& settings) {
  const Deadline forever;
  std::unique_ptr<Responder> worker = kernels.start_worker({});
  UserBench bench{
      choose_one_device(worker->ask({{"op", WorkerOp::discover}}, forever, 0).at("discoveries"), device)};
  Measurer measurer(std::move(worker), bench.device.id, std::nullopt, forever);
  measurer.open();

  std::vector<std::string> trees{tables};
  trees.insert(trees.end(), settings.other_tables.begin(), settings.other_tables.end());
  std::vector<BenchCase> cases;
  std::vector<std::pair<Config, Problem>> launches;
  for (const Problem& problem : problems) {
    const BenchCase& bench_case = cases.emplace_back(plan_case(kernels, problem, bench.device, trees));
    for (const Config& config : bench_case.chosen) launches.emplace_back(config, problem);
    for (const Config& config : bench_case.defaults) launches.emplace_back(config, problem);
  }
  Progress progress;
  CompilePool(kernels, bench.device, 0, progress, [] {}).compile_all(launches, forever);

  for (BenchCase& bench_case : cases) {
    try {
      if (bench_case.row.failure.empty()) time_case(bench_case, measurer, settings);
    } catch (const WorkerFailure& failure) {
      bench_case.row.failure = failure.what();
    }
    bench.rows.push_back(std::move(bench_case.row));
  }
  return bench;
}

}  // namespace tilesweep
