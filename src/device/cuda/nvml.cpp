#include "device/cuda/nvml.h"

#include <optional>

#include "support/shared_library.h"

namespace tilesweep::cuda {
namespace {

struct Nvml {
  int (*by_uuid)(const char*, void**) = nullptr;
  int (*clock)(void*, int, unsigned*) = nullptr;
  int (*throttle_reasons)(void*, unsigned long long*) = nullptr;
  int (*processes)(void*, unsigned*, void*) = nullptr;
};

std::optional<Nvml> load_nvml() {
  try {
    const SharedLibrary library("NVML", {"libnvidia-ml.so.1"});
    Nvml nvml;
    int (*init)() = nullptr;
    library.bind(init, "nvmlInit_v2");
    library.bind(nvml.by_uuid, "nvmlDeviceGetHandleByUUID");
    library.bind(nvml.clock, "nvmlDeviceGetClockInfo");
    library.bind(nvml.throttle_reasons, "nvmlDeviceGetCurrentClocksThrottleReasons");
    library.bind(nvml.processes, "nvmlDeviceGetComputeRunningProcesses_v3");
    if (init() == 0) return nvml;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

DeviceConditions read_conditions(const std::string& uuid) {
  constexpr int kSmClock = 1;
  constexpr int kMemoryClock = 2;
  // The software power cap, hardware slowdown, both thermal slowdowns and the power brake.
  constexpr unsigned long long kPowerOrHeat = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;

  static const std::optional<Nvml> nvml = load_nvml();
  void* device = nullptr;
  if (!nvml || nvml->by_uuid(uuid.c_str(), &device) != 0) return {};
  unsigned sm_clock = 0;
  unsigned memory_clock = 0;
  unsigned processes = 0;
  unsigned long long reasons = 0;
  nvml->clock(device, kSmClock, &sm_clock);
  nvml->clock(device, kMemoryClock, &memory_clock);
  nvml->throttle_reasons(device, &reasons);
  // With no room for the list, this call fails and gives the count, which includes this process.
  nvml->processes(device, &processes, nullptr);
  return {.sm_clock_mhz = static_cast<int>(sm_clock),
          .memory_clock_mhz = static_cast<int>(memory_clock),
          .throttled = (reasons & kPowerOrHeat) != 0,
          .other_processes = processes > 1 ? static_cast<int>(processes) - 1 : 0};
}

}  // namespace tilesweep::cuda
