#include <algorithm>
#include <array>
#include <charconv>

#include "device/cpu/cpu.h"
#include "device/cuda/cuda.h"
#include "device/hip/hip.h"

namespace tilesweep {
namespace {

struct BackendEntry {
  Backend backend;
  Discovery (*discover)();
  std::unique_ptr<Device> (*open_device)(int index);
  std::unique_ptr<Compiler> (*open_compiler)(std::string_view arch);
};

// GPUs first.
constexpr std::array kBackends{
    BackendEntry{Backend::cuda, discover_cuda, open_cuda_device, open_nvrtc},
    BackendEntry{Backend::hip, discover_hip, open_hip_device, open_hiprtc},
    BackendEntry{Backend::cpu, discover_cpu, [](int) { return open_cpu_device(); },
                 [](std::string_view) { return open_host_compiler(); }},
};

const BackendEntry& backend_entry(Backend backend) {
  return *std::ranges::find(kBackends, backend, &BackendEntry::backend);
}

}  // namespace

std::string_view backend_name(Backend backend) {
  constexpr std::array kNames{"cuda", "hip", "cpu"};
  return kNames.at(static_cast<std::size_t>(backend));
}

std::vector<Discovery> discover_devices() {
  std::vector<Discovery> found(kBackends.size());
  std::ranges::transform(kBackends, found.begin(),
                         [](const BackendEntry& entry) { return entry.discover(); });
  return found;
}

std::unique_ptr<Device> open_device(std::string_view id) {
  if (id == backend_name(Backend::cpu)) return backend_entry(Backend::cpu).open_device(0);
  for (const Backend backend : {Backend::cuda, Backend::hip}) {
    const std::string prefix = fmt::format("{}:", backend_name(backend));
    if (!id.starts_with(prefix)) continue;
    int index = -1;
    const char* end = id.data() + id.size();
    if (std::from_chars(id.data() + prefix.size(), end, index).ptr == end && index >= 0) {
      return backend_entry(backend).open_device(index);
    }
  }
  throw UsageError("unknown device '{}': use cuda:I, hip:I or cpu", id);
}

std::unique_ptr<Compiler> open_compiler(Backend backend, std::string_view arch) {
  return backend_entry(backend).open_compiler(arch);
}

}  // namespace tilesweep
