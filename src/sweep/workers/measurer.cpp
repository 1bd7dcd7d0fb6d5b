#include "sweep/workers/measurer.h"

#include <algorithm>

#include "sweep/search/space.h"

namespace tilesweep {
namespace {

constexpr double kUsualTimeout = 5;

// Enough for a plain loop, at a few operations a nanosecond on a CPU and a few hundred on a GPU.
double automatic_timeout(const Subject& subject) {
  const Work work = subject.family->operation->work(subject.call);
  const double operations = std::max(work.flops, work.bytes);
  const bool cpu = subject.provenance.device.backend == Backend::cpu;
  return std::max(kUsualTimeout, operations / (cpu ? 1e9 : 5e11));
}

nlohmann::json config_message(const Family& family, const Config& config) {
  return {{"kernel", kernel_index(family, config)}, {"values", config.values}};
}

}  // namespace

Measurer::Measurer(std::unique_ptr<Responder> worker, std::string device, std::optional<double> timeout,
                   const Deadline& deadline)
    : worker_(std::move(worker)),
      device_(std::move(device)),

      timeout_(timeout),
      deadline_(deadline) {}

nlohmann::json Measurer::ask(WorkerOp op, const Subject* subject, nlohmann::json request) {
  // Each request is complete, since any may be the first that a new worker sees.
  request["op"] = op;
  request["device"] = device_;

  double timeout = 0;
  if (subject != nullptr) {
    request["problem"] = subject->problem;
    request["kernel_hash"] = subject->provenance.kernel_hash;
    timeout = timeout_.value_or(automatic_timeout(*subject));
  }
  nlohmann::json reply = worker_->ask(request, deadline_, timeout);
  reference_seconds_ += reply["reference_seconds"].get<double>();
  return std::move(reply["result"]);
}

Attempt Measurer::attempt(WorkerOp op, const Subject& subject, nlohmann::json request) {
  try {
    return ask(op, &subject, std::move(request));
  } catch (const WorkerFailure& failure) {
    if (failure.stage == Stage::setup) throw;
    return {.status = failure.status, .log = failure.what()};
  }
}

void Measurer::open() { ask(WorkerOp::open, nullptr, {}); }

Attempt Measurer::screen(const Subject& subject, const Config& config, double best_us) {
  return attempt(WorkerOp::screen, subject,
                 {{"config", config_message(*subject.family, config)}, {"us", best_us}});
}

Attempt Measurer::confirm(const Subject& subject, const Config& config, double us, bool all_sets) {
  return attempt(WorkerOp::confirm, subject,
                 {{"config", config_message(*subject.family, config)}, {"us", us}, {"all_sets", all_sets}});
}

RoundResult Measurer::time_in_turn(const Subject& subject, std::span<const Config> configs, double us,
                                   bool vendor, double seconds, bool sustained) {
  nlohmann::json request{{"us", us}, {"vendor", vendor}, {"seconds", seconds}, {"sustained", sustained}};
  for (const Config& config : configs) request["configs"].push_back(config_message(*subject.family, config));
  return ask(WorkerOp::time_in_turn, &subject, std::move(request));
}

}  // namespace tilesweep
