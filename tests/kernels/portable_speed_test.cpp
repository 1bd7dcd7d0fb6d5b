// A benchmark, which runs only by name: test_kernels '[portable-speed]'. `tilesweep bench` cannot serve,
// because where another kernel is faster it never sees this one.
#include <fmt/ranges.h>

#include <cmath>

#include "families/vendor.h"
#include "kernels/portable_cases.h"

namespace tilesweep::portable {
namespace {

struct SpeedBand {
  const char* name;
  std::size_t contenders;  // For each shape, in the cost model's order.
  std::vector<std::int64_t> ms;
  std::vector<std::pair<std::int64_t, std::int64_t>> nks;
};

std::vector<KernelCase> contenders(const Kernel& kernel, const Call& call, const DeviceInfo& device,
                                   std::size_t most) {
  std::vector<KernelCase> cases;
  for (Values& values : kernel.candidates(call, device)) {
    if (cases.size() < most) cases.push_back({{&kernel, std::move(values)}, call});
  }
  return cases;
}

// The vendor's time over that of the cost model's first choice, and over that of the fastest candidate.
std::pair<double, double> speed_ratios(Harness& harness, const std::vector<KernelCase>& cases) {
  const Call& call = cases.front().call;
  Testbed testbed(harness, {}, call);
  std::vector<std::unique_ptr<Plan>> plans;
  std::vector<std::pair<double, std::size_t>> screened;
  for (const KernelCase& one : cases) {
    plans.push_back(harness.plan(one.config, call));
    if (const auto mismatch = testbed.verify(*plans.back(), DataSet::exact))
      FAIL_CHECK(one.text() << ": " << mismatch->log);
    screened.emplace_back(testbed.screen(*plans.back(), call.m > 128 ? 2 : 5).us, screened.size());
    fmt::print("candidate,{},{},{},{},{:.2f}\n", call.m, call.n, call.k, fmt::join(one.config.values, ","),
               screened.back().first);
  }
  const std::size_t best = std::ranges::min(screened).second;
  const std::vector<std::unique_ptr<Plan>> peer = vendor_plans(harness.device().info(), {}, call, 1);
  const std::vector<Timing> times =
      testbed.time_in_turn({peer.at(0).get(), plans.front().get(), plans[best].get()}, 0.02);
  fmt::print("{}x{}x{}: {} {:.1f} us, untuned {:.1f} us, tuned {:.1f} us with {}\n", call.m, call.n, call.k,
             vendor_name(harness.device().info()), times[0].us, times[1].us, times[2].us,
             cases[best].config.text());
  return {times[0].us / times[1].us, times[0].us / times[2].us};
}

}  // namespace

TEST_CASE("the portable kernel against the vendor's library", "[.][portable-speed]") {
  Harness* harness = gpu_harness();
  if (harness == nullptr || vendor_name(harness->device().info()).empty())
    SKIP_TEST("there is no GPU with a vendor's library");
  const decltype(SpeedBand::nks) suite{{6144, 4096}, {4096, 4096},  {28672, 4096}, {4096, 14336},
                                       {2112, 7168}, {24576, 1536}, {7168, 2048},  {256, 7168},
                                       {5120, 2880}, {128, 2880},   {1280, 8192},  {8192, 1024}};
  const std::vector<SpeedBand> bands{
      {"odd K", 14, {1, 16, 128, 2048}, {{4096, 4095}, {768, 50257}, {5001, 1023}}},
      {"decode", 28, {1, 16, 48, 128}, suite},
      {"odd N", 6, {1, 16, 128, 2048}, {{50257, 768}, {4097, 4096}}},
      {"large", 24, {4096}, suite}};
  const DeviceInfo& device = harness->device().info();
  const auto kernel = make_portable_kernel({});
  for (const SpeedBand& band : bands) {
    std::vector<std::vector<KernelCase>> shapes;
    std::vector<KernelCase> all;
    for (const std::int64_t m : band.ms) {
      for (const auto& [n, k] : band.nks) {
        shapes.push_back(
            contenders(*kernel, dense_call({.m = m, .n = n, .k = k}, {}), device, band.contenders));
        all.insert(all.end(), shapes.back().begin(), shapes.back().end());
      }
    }
    compile_cases(all, *open_compiler(device.backend, device.arch));
    double untuned = 0;
    double tuned = 0;
    for (const std::vector<KernelCase>& cases : shapes) {
      const auto [first, best] = speed_ratios(*harness, cases);
      untuned += std::log(first) / static_cast<double>(shapes.size());
      tuned += std::log(best) / static_cast<double>(shapes.size());
    }
    fmt::print("band {}: {:.2f}x untuned, {:.2f}x tuned\n", band.name, std::exp(untuned), std::exp(tuned));
    std::fflush(stdout);
  }
}

}  // namespace tilesweep::portable
