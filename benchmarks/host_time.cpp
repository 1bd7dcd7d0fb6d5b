// Measures the library's host time: a warm lookup and, on an NVIDIA GPU, what a warm call adds to a launch.
#include <algorithm>
#include <chrono>
#include <functional>

#include "device/cuda/cuda.h"
#include "runtime/context.h"

namespace tilesweep {
namespace {

using Burst = std::function<void()>;

// Each burst's median nanoseconds a call. They take turns, and `settle` runs untimed before each.
std::vector<double> time_bursts(const std::vector<Burst>& bursts, int calls, const Burst& settle) {
  constexpr int kRounds = 101;
  std::vector<std::vector<double>> samples(bursts.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < bursts.size(); ++i) {
      settle();
      const auto start = std::chrono::steady_clock::now();
      bursts[i]();
      samples[i].push_back(
          std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[kRounds / 2] / calls);
  }
  return medians;
}

void time_warm_lookup() {
  std::vector<tilesweep_gemm_args> calls;
  std::vector<Request> requests;
  for (int m = 33; m <= 48; ++m) {
    for (const int n : {1024, 4096, 6144, 14336}) {
      calls.push_back({.size = sizeof calls[0], .backend = TILESWEEP_CPU, .m = m, .n = n, .k = 4096});
      requests.push_back(read_request(&calls.back(), Pointers::ignored));
    }
  }
  const StreamScope scope(Backend::cpu, nullptr);
  const Burst look_up = [&] {
    for (const Request& request : requests) prepared_call(request, scope);
  };
  const Burst check = [&] {
    for (const tilesweep_gemm_args& args : calls) read_request(&args, Pointers::ignored);
  };
  const auto ns = time_bursts({look_up, check}, static_cast<int>(calls.size()), look_up);
  fmt::print("among {} shapes: lookup {:.1f} ns, checking the arguments {:.1f} ns\n", calls.size(), ns[0],
             ns[1]);
}

void time_warm_call() {
  if (discover_cuda().devices.empty())
    return fmt::print("There is no NVIDIA GPU, so launches are not timed\n");
  constexpr int kCalls = 200;  // They fit in the launch queue, so the host never waits.
  constexpr std::size_t kBytes = std::size_t{4} << 20;
  const auto device = open_device("cuda:0");
  const auto stream = device->create_stream();
  const Buffer inputs = device->allocate(kBytes);
  const Buffer output = device->allocate(kBytes);
  device->fill(inputs.get(), 0, kBytes, stream.get());
  const Program nothing{"extern \"C\" __global__ void nothing() {}", "nothing"};
  const auto bare = device->load(open_nvrtc(device->info().arch)->compile(nothing), nothing.entry);

  for (const int m : {16, 1024}) {
    const tilesweep_gemm_args args{.size = sizeof args,
                                   .m = m,
                                   .n = 1024,
                                   .k = 1024,
                                   .a = inputs.get(),
                                   .w = inputs.get(),
                                   .d = output.get()};
    void* const handle = stream.get();
    if (tilesweep_gemm(&args, handle) != TILESWEEP_OK) throw Error("{}", tilesweep_last_error());
    const Request request = read_request(&args, Pointers::required);
    const Plan& plan = *prepared_call(request, StreamScope(Backend::cuda, handle)).plan;
    const Geometry one_thread;
    const auto repeated = [](auto work) {
      return Burst([work] {
        for (int call = 0; call < kCalls; ++call) work();
      });
    };
    const auto ns = time_bursts({repeated([&] { bare->launch(one_thread, nullptr, handle); }),
                                 repeated([&] { plan.launch(request.operands, handle); }),
                                 repeated([&] { tilesweep_gemm(&args, handle); })},
                                kCalls, [&] { device->synchronize(handle); });
    fmt::print(
        "{}x1024x1024: an empty kernel {:.0f} ns, the plan {:.0f} ns, tilesweep_gemm {:.0f} ns (+{:.0f})\n",
        m, ns[0], ns[1], ns[2], ns[2] - ns[0]);
  }
}

}  // namespace
}  // namespace tilesweep

int main() try {
  tilesweep::time_warm_lookup();
  tilesweep::time_warm_call();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
