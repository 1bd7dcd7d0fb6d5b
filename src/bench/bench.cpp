#include "bench/bench.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "runtime/context.h"
#include "support/parallel.h"
#include "tilesweep.h"

namespace tilesweep {
namespace {

void raise_unless_ok(tilesweep_status status) {
  if (status == TILESWEEP_INVALID_ARGUMENT) throw UsageError("{}", tilesweep_last_error());
  if (status != TILESWEEP_OK) throw Error("{}", tilesweep_last_error());
}

// The functions that take each struct of EntryArguments.
constexpr auto entry_points(const tilesweep_gemm_args& /*args*/) {
  return std::pair(&tilesweep_gemm, &tilesweep_explain_gemm);
}
constexpr auto entry_points(const tilesweep_quantize_args& /*args*/) {
  return std::pair(&tilesweep_quantize, &tilesweep_explain_quantize);
}
constexpr auto entry_points(const tilesweep_step_args& /*args*/) {
  return std::pair(&tilesweep_step, &tilesweep_explain_step);
}

// A dense call through the C interface, as a user's program makes it. A product of an MoE layer has no
// function of its own, and is launched as tilesweep_moe launches it.
class LibraryCall final : public Plan {
 public:
  LibraryCall(Backend backend, const Family& family, const Call& call)
      : request_{&family, backend, call, {}, backend == Backend::cuda ? kMaxWorkspaceBytes : 0} {}

  std::size_t workspace_bytes() const override { return request_.workspace_bytes; }

  void launch(const Operands& operands, Stream stream) const override {
    if (request_.call.top_k > 0) {
      const StreamScope scope(request_.backend, stream);
      return prepared_call(request_, scope).plan->launch(operands, stream);
    }
    raise_unless_ok(std::visit([&](const auto& args) { return entry_points(args).first(&args, stream); },
                               arguments(operands)));
  }

  nlohmann::json explain(Stream stream) const {
    if (request_.call.top_k > 0) {
      const StreamScope scope(request_.backend, stream);
      return explanation(*request_.family, prepared_call(request_, scope).selection);
    }
    alignas(256) static std::array<char, 1> placeholder;
    const char* text = nullptr;
    raise_unless_ok(std::visit(
        [&](const auto& args) { return entry_points(args).second(&args, stream, &text); },
        arguments(
            {.bias = placeholder.data(), .residual = placeholder.data(), .workspace = placeholder.data()})));
    return nlohmann::json::parse(text);
  }

 private:
  EntryArguments arguments(const Operands& operands) const {
    Request request = request_;
    request.operands = operands;
    return request.family->operation->entry_arguments(request).value();
  }

  Request request_;
};

}  // namespace

void require_entry_point(const Family& family) {
  if (family.operation->entry_arguments({.family = &family})) return;
  throw UsageError(
      "bench times calls to the library, which has no function for {} yet; `tilesweep tune` times its "
      "kernels",
      family.name);
}

std::vector<std::int64_t> draw_sizes(const Problem& layer, int count, std::uint32_t seed) {
  constexpr double kMostRows = 16384;
  // In a grouped layer, 131,072 rows in all is the most that is tuned.
  const double most = std::clamp(8 * kMostRows / static_cast<double>(layer.rows_per_m()), 1.0, kMostRows);
  const TableShape shape = table_shape(layer.key);
  std::seed_seq seeds{seed, static_cast<std::uint32_t>(shape.n), static_cast<std::uint32_t>(shape.k)};
  std::mt19937 random(seeds);
  std::vector<std::int64_t> sizes;
  for (int part = 0; part < count; ++part) {
    const double position = (part + 0x1p-32 * static_cast<double>(random())) / count;
    const auto m = static_cast<std::int64_t>(std::pow(most + 1, position));
    if (sizes.empty() || sizes.back() != m) sizes.push_back(m);
  }
  return sizes;
}

Bench::Bench(Device& device, const BenchSettings& settings) : harness_(device), settings_(settings) {
  for (const std::string& root : settings.other_tables)
    others_.emplace_back(device.info(), std::vector<std::filesystem::path>{root});
}

void Bench::compile_for(const std::vector<Problem>& problems) {
  const DeviceInfo& device = harness_.device().info();
  const Selector selector(device);
  const auto compiler = open_compiler(device.backend, device.arch);
  const CompileCache cache(compiler->identity());
  parallel_for(problems.size(), [&](std::size_t i) {
    const Family& family = family_named(problems[i].family);
    const Call call = family.call_for(problems[i]);
    try {
      for (std::size_t tables = 0; tables <= others_.size(); ++tables) {
        const Config config = (tables == 0 ? selector : others_[tables - 1]).select(family, call).config;
        if (const auto program = config.program(call)) cache.get(*program, *compiler);
      }
    } catch (const UsageError&) {
      return;  // `measure` reports it in the problem's row.
    }
  });
}

BenchRow Bench::measure(const Problem& problem) {
  const Family& family = family_named(problem.family);
  const Operation& operation = *family.operation;
  const Call call = family.call_for(problem);
  const DeviceInfo& device = harness_.device().info();
  const LibraryCall ours(device.backend, family, call);
  BenchRow row{problem};
  try {
    if (testbed_bytes(operation, call) > static_cast<double>(device.memory_bytes)) {
      throw UsageError("its operands do not fit in the device's memory");
    }
    row.choice = ours.explain(harness_.stream());
    const Config config = std::get<Config>(family.parse(row.choice.at("config"), device.arch));
    row.from_vendor = config.space->origin() == Origin::vendor;
  } catch (const UsageError& error) {
    row.failure = error.what();
    return row;
  }

  Testbed testbed(harness_, call, test_data_.find(operation, call));
  std::vector<std::unique_ptr<Plan>> others;
  std::vector<const Plan*> plans{&ours};
  for (const Selector& tables : others_) {
    plans.push_back(others.emplace_back(harness_.plan(tables.select(family, call).config, call)).get());
  }
  for (const Plan* plan : plans) {
    if (const auto mismatch = testbed.verify(*plan)) {
      row.failure = "wrong result: " + mismatch->log;
      return row;
    }
  }
  const std::vector<std::unique_ptr<Plan>> vendor = vendor_finalists(testbed, operation, call);
  for (const auto& plan : vendor) plans.push_back(plan.get());
  const std::vector<Timing> timings = settings_.sustained ? testbed.time_sustained(plans, settings_.seconds)
                                                          : testbed.time_in_turn(plans, settings_.seconds);
  const auto first_vendor = timings.end() - std::ssize(vendor);
  row.ours = timings.front();
  row.others.assign(timings.begin() + 1, first_vendor);
  if (!vendor.empty()) row.vendor = *std::ranges::min_element(first_vendor, timings.end(), {}, &Timing::us);
  return row;
}

std::vector<std::unique_ptr<Plan>> Bench::vendor_finalists(Testbed& testbed, const Operation& operation,
                                                           const Call& call) {
  constexpr std::size_t kFinalists = 3;
  constexpr int kScreeningLaunches = 6;
  const int usual = operation.traits().vendor_algorithms;
  std::multimap<double, std::unique_ptr<Plan>> by_time;
  for (auto& plan :
       operation.vendor_plans(harness_.device().info(), call,
                              settings_.vendor_algorithms > 0 ? settings_.vendor_algorithms : usual)) {
    try {
      if (testbed.verify(*plan, DataSet::vendor)) continue;
      const double us = testbed.screen(*plan, kScreeningLaunches).us;
      by_time.emplace(us, std::move(plan));
    } catch (const DeviceFault&) {
      throw;
    } catch (const DeviceError&) {
      continue;  // Its heuristics offer algorithms that it then refuses.
    }
  }
  std::vector<std::unique_ptr<Plan>> finalists;
  for (auto& [us, plan] : by_time) {
    if (finalists.size() < kFinalists) finalists.push_back(std::move(plan));
  }
  return finalists;
}

}  // namespace tilesweep
