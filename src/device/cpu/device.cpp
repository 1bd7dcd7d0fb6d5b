#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "device/cpu/cpu.h"
#include "support/arithmetic.h"
#include "support/parallel.h"

namespace tilesweep {
namespace {

constexpr std::size_t kBufferAlignment = 256;

std::string cpu_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

// A scheduler or a container may allow fewer than the machine has.
// sysconf reports the sum of a package's caches, of which a core may reach only one.
std::int64_t last_level_cache_bytes() {
  std::int64_t largest_kib = 0;
  for (int index = 0;; ++index) {
    std::int64_t kib = 0;
    std::ifstream size(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index));
    if (!(size >> kib)) return largest_kib << 10;
    largest_kib = std::max(largest_kib, kib);
  }
}

DeviceInfo describe_cpu() {
  return {.id = "cpu",
          .backend = Backend::cpu,
          .name = cpu_name(),
          .arch = "cpu",
          .sm_count = usable_cores(),
          .cache_bytes = last_level_cache_bytes(),
          .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
          .compiler = open_host_compiler()->identity()};
}

class CpuGraph final : public Graph {
 public:
  explicit CpuGraph(std::function<void()> enqueue) : enqueue_(std::move(enqueue)) {}
  void launch(Stream) const override { enqueue_(); }

 private:
  std::function<void()> enqueue_;
};

class CpuDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  DeviceConditions conditions() const override { return {}; }
  std::unique_ptr<Function> load(const std::string& binary, const std::string& entry) override {
    return load_cpu_function(binary, entry);
  }

  Buffer allocate(std::size_t bytes) override {
    // Linux may promise more than it has, and then kill the process that uses it.
    void* memory = std::cmp_greater(bytes, info_.memory_bytes)
                       ? nullptr
                       : std::aligned_alloc(kBufferAlignment, round_up(bytes + 1, kBufferAlignment));
    if (memory == nullptr) throw DeviceError("cannot allocate {} bytes: out of memory", bytes);
    return {static_cast<std::byte*>(memory), std::free};
  }
  void fill(void* target, std::uint8_t value, std::size_t bytes, Stream) override {
    std::fill_n(static_cast<std::uint8_t*>(target), bytes, value);
  }
  void copy(void* target, const void* source, std::size_t bytes, Stream) override {
    if (bytes > 0) std::memmove(target, source, bytes);
  }

  std::shared_ptr<void> create_stream() override { return nullptr; }
  void synchronize(Stream) override {}
  std::unique_ptr<Graph> record(Stream, std::function<void()> enqueue) override {
    return std::make_unique<CpuGraph>(std::move(enqueue));
  }

 private:
  DeviceInfo info_ = describe_cpu();
};

}  // namespace

Discovery discover_cpu() {
  try {
    return {.backend = Backend::cpu, .devices = {describe_cpu()}};
  } catch (const Error& error) {
    return {.backend = Backend::cpu, .problem = fmt::format("{}; install g++ or set CXX", error.what())};
  }
}

std::unique_ptr<Device> open_cpu_device() { return std::make_unique<CpuDevice>(); }

}  // namespace tilesweep
