#pragma once

#include <optional>
#include <span>
#include <string>

#include "families/family.h"
#include "families/manifest/constraints.h"
#include "sweep/workers/worker.h"

namespace tilesweep {

// What is being measured.
struct Subject {
  const Family* family = nullptr;
  Problem problem;
  Call call;  // That the problem stands for.
  Provenance provenance;
  const ShapeConstraints* constraints = nullptr;  // Of a user's kernel, if any depends on the shape.
  Bucket serves;                                  // The M at which its winner must meet them.

  bool allows(const Config& config) const {
    return constraints == nullptr || constraints->allows(config.to_json(), problem, serves);
  }
};

// Measures on one device, through a worker. A candidate's failure is an outcome. WorkerFailure means that the
// problem could not be set up, and Stopped that the deadline has passed.
class Measurer {
 public:
  // Without a `timeout`, the limit on a launch is 5 s, or more for a huge problem.
  Measurer(std::unique_ptr<Responder> worker, std::string device, std::optional<double> timeout,
           const Deadline& deadline);

  const std::string& device() const { return device_; }
  // Opens the device and the vendor's library now. Otherwise their first use does.
  void open();
  // Checks a config on the exact data, and times a few launches. `best_us` is 0 if there is none yet.
  Attempt screen(const Subject& subject, const Config& config, double best_us);
  // Checks a config that takes about `us`: on random data, repeatedly, and if asked on all-positive data.
  Attempt confirm(const Subject& subject, const Config& config, double us, bool all_sets);
  // Times configs that take up to `us` in turn. Throws WorkerFailure if any of them fails. If
  // `sustained`, each runs on its own for `seconds`.
  RoundResult time_in_turn(const Subject& subject, std::span<const Config> configs, double us, bool vendor,
                           double seconds, bool sustained = false);

  // The total time spent on test data and references.
  double reference_seconds() const { return reference_seconds_; }

 private:
  nlohmann::json ask(WorkerOp op, const Subject* subject, nlohmann::json request);
  Attempt attempt(WorkerOp op, const Subject& subject, nlohmann::json request);

  std::unique_ptr<Responder> worker_;
  std::string device_;

  std::optional<double> timeout_;
  const Deadline& deadline_;
  double reference_seconds_ = 0;
};

}  // namespace tilesweep
