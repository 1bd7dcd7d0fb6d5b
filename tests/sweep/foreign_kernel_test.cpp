// A kernel with no C++ source, no Program and no Plan, and with a key of its own.
#include <semaphore>

#include "configs/tree.h"
#include "configs/validate/validate.h"
#include "export/export.h"
#include "export/kernel_rules.h"
#include "helpers/testing.h"
#include "sweep/tuner.h"

namespace tilesweep {
namespace {

class RoutedOperation final : public Operation {
 public:
  RoutedOperation() : Operation({.fields = KeyFields({{kFieldN}, {kFieldK}, {"E"}, {"top_k"}})}) {}
  std::vector<Operand> operands(const Call&) const override { return {}; }

 private:
  void set_dense_strides(Call&) const override {}
};

class ForeignSpace final : public SearchSpace {
 public:
  std::string_view name() const override { return "formula"; }
  Origin origin() const override { return Origin::user; }
  bool runs_on(std::string_view) const override { return true; }
  std::string hash() const override { return "1"; }
  const std::vector<Parameter>& parameters() const override { return parameters_; }
  std::optional<ConfigError> check_config(const Values&, std::string_view) const override { return {}; }
  std::optional<std::string> why_unsupported(const Call&) const override { return {}; }
  std::vector<Values> candidates(const Call&, const DeviceInfo&) const override {
    return all_combinations(parameters_);
  }
  double estimate_us(const Values&, const Call&, const DeviceInfo&) const override { return 0; }
  Values default_values(std::int64_t, std::string_view) const override { return {8, 1}; }
  // UNROLL is an argument.
  std::optional<std::string> compile_id(const Values& values, const Call&) const override {
    return std::to_string(values[0]);
  }

 private:
  std::vector<Parameter> parameters_{{"BLOCK", {8, 32, 64, 128}}, {"UNROLL", {1, 2}}};
};

class ForeignProvider final : public KernelProvider {
 public:
  const Family& family(std::string_view) const override { return kernel.family; }
  std::vector<std::string> worker_command() const override {
    return {"python3", TILESWEEP_SOURCE_DIR "/tests/sweep/formula_worker.py"};
  }
  CompileJob compile_job(const Config& config, const Problem&, const DeviceInfo&) const override {
    return {*config.space->compile_id(config.values, {}), false, {{"block", config.values[0]}}};
  }
  std::vector<CompileJob> setup_jobs(const Family&, const DeviceInfo&) const override { return {}; }

  UserKernel kernel{
      .family = {"MOE", std::make_shared<RoutedOperation>(), {std::make_shared<ForeignSpace>()}}};
};

bool has_python() {
  try {
    return run_process({"python3", "-c", ""}).status.ok();
  } catch (const Error&) {
    return false;
  }
}

TEST_CASE("another program's kernel is searched, stored, exported, validated and looked up") {
  if (!has_python()) SKIP_TEST("there is no python3");
  const ScratchFolder folder;
  const auto provider = std::make_shared<ForeignProvider>();
  const auto tune_with = [&](const std::string& top_k) {
    const WorkloadRequest options{.shape = {"4x768x2048"}, .set = {"top_k=" + top_k, "E=128"}};
    const TuneRequest request{.workload = resolve_workload(options, provider->kernel),
                              .kernels = provider,
                              .database = folder / "a.db"};
    Deadline deadline;
    Progress progress;
    return tune(
        request, deadline, [](const std::string&) {}, progress);
  };

  const TuneReport first = tune_with("8");
  CHECK(first.compiled == 4);
  CHECK(first.outcomes.at(0).configs == 8);
  CHECK(first.outcomes.at(0).failed_configs == 4);
  const Outcome second = tune_with("2").outcomes.at(0);
  CHECK(second.state == Outcome::State::tuned);
  CHECK(tune_with("8").outcomes.at(0).state == Outcome::State::reused);

  const Database database(folder / "a.db", Access::read);
  database.check_integrity();
  export_tables(database, {.root = folder / "tables"});
  CHECK(validate_tables({folder / "tables"}, check_bundled_kernels).findings.empty());
  const ConfigTree tree(folder / "tables");
  const TableChoice choice = tree.lookup(TableQuery::of(first.outcomes.at(0).problem, "cpu")).value();
  CHECK(choice.file == "gemm/cpu-MOE-N=768-K=2048-E=128-top_k=8.json");
  CHECK(choice.config() == nlohmann::json{{"BLOCK", 32}, {"UNROLL", 1}});
  CHECK(tree.lookup(TableQuery::of(second.problem, "cpu")).value().config().at("BLOCK") == 8);
}

TEST_CASE("the budgets follow the median of the compiles' times") {
  if (!has_python()) SKIP_TEST("there is no python3");
  const ForeignProvider provider;
  Progress progress;
  std::counting_semaphore finished(0);
  CompilePool pool(provider, {}, 0, progress, [&] { finished.release(); });
  CHECK(pool.budget().least_gain() == CompileBudget().least_gain());
  // The worker says that each took as many seconds as its BLOCK.
  for (const int block : {2, 60, 5}) {
    pool.request({provider.kernel.family.spaces[0].get(), {block, 1}}, {}, 0);
    finished.acquire();
  }
  CHECK(pool.budget().least_gain() == CompileBudget(5).least_gain());
}

}  // namespace
}  // namespace tilesweep
