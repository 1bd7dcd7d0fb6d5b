#include "runtime/workspaces.h"

#include <chrono>
#include <thread>

#include "families/hopper/tiling.h"
#include "helpers/gpu.h"
#include "helpers/products.h"

namespace tilesweep {
namespace {

// Notes the workspace of each launch.
struct WatchedPlan final : Plan {
  explicit WatchedPlan(const Plan& plan) : real(plan) {}
  void launch(const Operands& operands, Stream stream) const override {
    given.push_back(operands.workspace);
    real.launch(operands, stream);
  }

  const Plan& real;
  mutable std::vector<void*> given;
};

// A product on random data, with an output for each of several streams.
class Products {
 public:
  Products(Harness& harness, const Call& call, int count)
      : device_(harness.device()),
        a_(harness.pool(Harness::Role::fixed, call.dtype, 2 * (call.m + count) * call.k)),
        w_(harness.pool(Harness::Role::rotated, call.dtype, 2 * call.n * call.k)),
        row_bytes_(2 * call.k),
        bytes_(2 * call.m * call.n) {
    for (int i = 0; i < count; ++i) {
      outputs_.push_back(device_.allocate(bytes_));
      streams_.push_back(device_.create_stream());
    }
    device_.synchronize(harness.stream());
  }

  Stream stream(int i) const { return streams_.at(i).get(); }
  // Each starts at another row of A, so that one launch's partial accumulators are wrong for the next.
  Operands operands(int i) const { return {a_.get() + i * row_bytes_, w_.get(), outputs_.at(i).get()}; }
  // Reads the output and clears it.
  std::string take(int i) {
    std::string bytes(bytes_, 0);
    device_.copy(bytes.data(), outputs_.at(i).get(), bytes_, stream(i));
    device_.fill(outputs_.at(i).get(), 0, bytes_, stream(i));
    return bytes;
  }

 private:
  Device& device_;
  Buffer a_;
  Buffer w_;
  std::size_t row_bytes_;
  std::size_t bytes_;
  std::vector<Buffer> outputs_;
  std::vector<std::shared_ptr<void>> streams_;
};

// Five graphs and a stream at once. Two graphs get the spares, and the others do without.
void check_overlapping_launches(Harness& harness, const Plan& plan, const Call& call) {
  constexpr int kGraphs = 5;
  REQUIRE(plan.workspace_bytes() > 0);
  Device& device = harness.device();
  Workspaces& workspaces = *new Workspaces(device);  // It must outlive the driver's callbacks.
  Products products(harness, call, kGraphs + 1);
  std::vector<std::string> expected;
  for (int i = 0; i <= kGraphs; ++i) {
    plan.launch(products.operands(i), products.stream(i));
    expected.push_back(products.take(i));
  }

  const WatchedPlan watched(plan);
  const auto launch = [&](int i, Stream stream) { workspaces.launch(watched, products.operands(i), stream); };
  Stream const eager = products.stream(kGraphs);
  workspaces.reserve(eager);
  std::vector<std::unique_ptr<Graph>> graphs;
  for (int i = 0; i < kGraphs; ++i) graphs.push_back(device.record(eager, [&] { launch(i, eager); }));
  launch(kGraphs, eager);
  CHECK(std::ranges::count(watched.given, nullptr) == 3);
  CHECK(std::set(watched.given.begin(), watched.given.end()).size() == 4);

  for (int round = 0; round < 10; ++round) {
    for (int replay = 0; replay < 100; ++replay) {
      for (int i = 0; i < kGraphs; ++i) graphs[i]->launch(products.stream(i));
      launch(kGraphs, eager);
    }
    for (int i = 0; i <= kGraphs; ++i) {
      const bool same = products.take(i) == expected[i];
      REQUIRE(same);
    }
  }

  // A destroyed graph's workspace serves a later one, once the driver has said so.
  graphs.clear();
  watched.given = {nullptr};
  for (int attempt = 0; attempt < 100 && watched.given.back() == nullptr; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    device.record(eager, [&] { launch(0, eager); });
  }
  CHECK(watched.given.back() != nullptr);
}

}  // namespace

TEST_CASE("stream-K gives the bits of whole tiles, in overlapping streams and graphs", "[gpu]") {
  Harness* const harness = gpu_harness();
  if (harness == nullptr || harness->device().info().arch != "sm90") SKIP_TEST("there is no Hopper GPU");
  hopper::Tiling tiling{.block_k = 64, .stages = 5, .warps = 8, .store_columns = 64, .stream_k = 1};
  tiling.set_cluster(GENERATE(0, 1));
  const Call call = dense_call({.m = 1500, .n = 2048, .k = 2048});
  const Config config{family_named(kGemmA16W16).spaces.front().get(), tiling.values()};
  check_overlapping_launches(*harness, *harness->plan(config, call), call);
}

TEST_CASE("cuBLASLt gives the same bits with any workspace or none", "[gpu]") {
  Harness* const harness = gpu_harness();
  const Call call = dense_call({.m = 16, .n = 256, .k = 16384});
  const Family& family = family_named(kGemmA16W16);
  if (harness == nullptr) SKIP_TEST("there is no GPU");
  for (const Config& config : family.vendor_candidates(call, harness->device().info())) {
    const auto plan = harness->plan(config, call);
    if (plan->workspace_bytes() > 0) return check_overlapping_launches(*harness, *plan, call);
  }
  SKIP_TEST("no algorithm of cuBLASLt's needs a workspace here");
}

}  // namespace tilesweep
