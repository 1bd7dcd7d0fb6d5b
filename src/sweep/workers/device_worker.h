#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "harness/testbed.h"
#include "sweep/kernel_provider.h"
#include "sweep/workers/protocol.h"

namespace tilesweep {

// The part of a worker that owns a device. Measurer makes its requests and says what they do.
class DeviceWorker {
 public:
  // Tells the parent what comes next, and how much longer than one launch it should take.
  using Enter = std::function<void(Stage stage, double expected_seconds)>;

  DeviceWorker(const std::string& device, std::shared_ptr<const KernelProvider> kernels, Enter enter);

  nlohmann::json answer(const nlohmann::json& request);

 private:
  void select(const Problem& problem, const std::string& kernel_hash);
  void prepare(DataSet set);
  std::unique_ptr<Plan> plan_for(const nlohmann::json& config);
  // The launches take `us` each.
  void expect(int launches, double us) const;

  Attempt screen(const Plan& plan, double best_us);
  Attempt confirm(const Plan& plan, double us, bool all_sets);
  Attempt report_wrong(const Mismatch& mismatch);
  RoundResult time_in_turn(const nlohmann::json& request);

  Enter enter_;
  std::shared_ptr<const KernelProvider> kernels_;
  std::unique_ptr<Device> device_;
  Harness harness_;
  TestDataCache test_data_{harness_};

  Problem problem_;
  const Family* family_ = nullptr;
  Call call_;
  std::optional<Testbed> testbed_;
  std::vector<DataSet> prepared_;
  double reference_seconds_ = 0;  // In this request.
  bool tainted_ = false;          // A kernel may have damaged this process's memory.
};

}  // namespace tilesweep
