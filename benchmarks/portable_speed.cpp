// Times the portable kernel against the vendor's library, on the first GPU. `tilesweep bench` cannot do that,
// because it times the library's choice, which on Hopper is another kernel.
#include <fmt/ranges.h>

#include <cmath>

#include "families/portable/portable_kernel.h"
#include "families/vendor.h"
#include "harness/testbed.h"
#include "support/parallel.h"

namespace tilesweep::portable {
namespace {

struct SpeedBand {
  const char* name;
  std::size_t candidates;  // For each shape.
  std::vector<std::int64_t> ms;
  std::vector<std::pair<std::int64_t, std::int64_t>> nks;
};

struct Shape {
  Call call;
  std::vector<Config> configs;  // In the cost model's order.
};

Shape shape_of(const Kernel& kernel, const Call& call, const DeviceInfo& device, std::size_t most) {
  Shape shape{call};
  for (Values& values : kernel.candidates(call, device)) {
    if (shape.configs.size() < most) shape.configs.push_back({&kernel, std::move(values)});
  }
  return shape;
}

// Fills the compile cache on all cores.
void compile(const std::vector<Shape>& shapes, const DeviceInfo& device) {
  const auto compiler = open_compiler(device.backend, device.arch);
  const CompileCache cache(compiler->identity());
  for (const Shape& shape : shapes) {
    parallel_for(shape.configs.size(),
                 [&](std::size_t i) { cache.get(*shape.configs[i].program(shape.call), *compiler); });
  }
}

std::unique_ptr<Device> open_first_gpu() {
  for (const Discovery& found : discover_devices()) {
    if (found.backend != Backend::cpu && !found.devices.empty() &&
        !vendor_name(found.devices.front()).empty())
      return open_device(found.devices.front().id);
  }
  throw Error("there is no GPU with a vendor's library");
}

// The vendor's time over that of the cost model's first choice, and over that of the fastest candidate.
std::pair<double, double> speed_ratios(Harness& harness, const Shape& shape) {
  const Call& call = shape.call;
  const Operation& operation = *default_family().operation;
  Testbed testbed(harness, operation, call);
  std::vector<std::unique_ptr<Plan>> plans;
  std::vector<std::pair<double, std::size_t>> screened;
  for (const Config& config : shape.configs) {
    plans.push_back(harness.plan(config, call));
    if (const auto mismatch = testbed.verify(*plans.back(), DataSet::exact))
      throw Error("{}x{}x{} is wrong with {}: {}", call.m, call.n, call.k, config.text(), mismatch->log);
    screened.emplace_back(testbed.screen(*plans.back(), call.m > 128 ? 2 : 5).us, screened.size());
    fmt::print("candidate,{},{},{},{},{:.2f}\n", call.m, call.n, call.k, fmt::join(config.values, ","),
               screened.back().first);
  }
  const std::size_t best = std::ranges::min(screened).second;
  const std::vector<std::unique_ptr<Plan>> peer = operation.vendor_plans(harness.device().info(), call, 1);
  const std::vector<Timing> times =
      testbed.time_in_turn({peer.at(0).get(), plans.front().get(), plans[best].get()}, 0.02);
  fmt::print("{}x{}x{}: {} {:.1f} us, untuned {:.1f} us, tuned {:.1f} us with {}\n", call.m, call.n, call.k,
             vendor_name(harness.device().info()), times[0].us, times[1].us, times[2].us,
             shape.configs[best].text());
  return {times[0].us / times[1].us, times[0].us / times[2].us};
}

void time_bands() {
  const std::unique_ptr<Device> gpu = open_first_gpu();
  Harness harness(*gpu);
  const decltype(SpeedBand::nks) suite{{6144, 4096}, {4096, 4096},  {28672, 4096}, {4096, 14336},
                                       {2112, 7168}, {24576, 1536}, {7168, 2048},  {256, 7168},
                                       {5120, 2880}, {128, 2880},   {1280, 8192},  {8192, 1024}};
  const std::vector<SpeedBand> bands{
      {"odd K", 14, {1, 16, 128, 2048}, {{4096, 4095}, {768, 50257}, {5001, 1023}}},
      {"decode", 28, {1, 16, 48, 128}, suite},
      {"odd N", 6, {1, 16, 128, 2048}, {{50257, 768}, {4097, 4096}}},
      {"large", 24, {4096}, suite}};
  const DeviceInfo& device = gpu->info();
  const auto kernel = make_portable_kernel({});
  for (const SpeedBand& band : bands) {
    std::vector<Shape> shapes;
    for (const std::int64_t m : band.ms) {
      for (const auto& [n, k] : band.nks)
        shapes.push_back(shape_of(*kernel, {.m = m, .n = n, .k = k, .lda = k, .ldw = k, .ldd = n}, device,
                                  band.candidates));
    }
    compile(shapes, device);
    double untuned = 0;
    double tuned = 0;
    for (const Shape& shape : shapes) {
      const auto [first, best] = speed_ratios(harness, shape);
      untuned += std::log(first) / static_cast<double>(shapes.size());
      tuned += std::log(best) / static_cast<double>(shapes.size());
    }
    fmt::print("band {}: {:.2f}x untuned, {:.2f}x tuned\n", band.name, std::exp(untuned), std::exp(tuned));
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace tilesweep::portable

int main() try { tilesweep::portable::time_bands(); } catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
