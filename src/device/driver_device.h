// What the CUDA and HIP back ends do alike. `driver()` returns either one's table of functions, and
// `check(result, doing)` throws on failure.
#pragma once

#include <algorithm>

#include "device/device.h"

namespace tilesweep {

// Both drivers give these the same values.
constexpr int kCaptureRelaxed = 2;
constexpr unsigned kStreamNonBlocking = 1;

template <auto driver, auto check>
struct DriverModule {
  DriverModule(const std::string& binary, const std::string& entry) {
    void* handle = nullptr;
    check(driver().module_load(&handle, binary.data()), "load a kernel");
    module = std::shared_ptr<void>(handle, driver().module_unload);
    check(driver().module_function(&function, handle, entry.c_str()), "find the kernel's entry");
  }

  // On one multiprocessor.
  int resident_blocks(const Geometry& geometry) const {
    int count = 0;
    check(driver().resident_blocks(&count, function, static_cast<int>(geometry.block.volume()),
                                   geometry.shared_bytes),
          "work out a kernel's occupancy");
    return count;
  }

  std::shared_ptr<void> module;
  void* function = nullptr;
};

template <auto driver, auto check>
class DriverGraph final : public Graph {
 public:
  DriverGraph(Stream stream, const std::function<void()>& enqueue) {
    void* graph = nullptr;
    check(driver().capture_begin(stream, kCaptureRelaxed), "begin a graph");
    try {
      enqueue();
    } catch (...) {
      if (driver().capture_end(stream, &graph) == 0) driver().graph_destroy(graph);
      throw;
    }
    check(driver().capture_end(stream, &graph), "record a graph");
    const std::shared_ptr<void> recording(graph, driver().graph_destroy);
    void* executable = nullptr;
    check(driver().graph_instantiate(&executable, graph, 0), "instantiate a graph");
    executable_ = std::shared_ptr<void>(executable, driver().executable_destroy);
    check(driver().graph_upload(executable, stream), "upload a graph");
  }

  void launch(Stream stream) const override {
    check(driver().graph_launch(executable_.get(), stream), "launch a graph");
  }

 private:
  std::shared_ptr<void> executable_;
};

// Works on the device that is current on the calling thread.
template <auto driver, auto check>
class DriverDevice : public Device {
 public:
  Buffer allocate(std::size_t bytes) override {
    void* address = nullptr;
    check(driver().allocate(&address, std::max<std::size_t>(bytes, 1)),
          fmt::format("allocate {} bytes", bytes).c_str());
    return {static_cast<std::byte*>(address), driver().free};
  }

  void fill(void* target, std::uint8_t value, std::size_t bytes, Stream stream) override {
    check(driver().fill(target, value, bytes, stream), "fill memory");
  }

  std::shared_ptr<void> create_stream() override {
    void* stream = nullptr;
    check(driver().stream_create(&stream, kStreamNonBlocking), "create a stream");
    return {stream, driver().stream_destroy};
  }

  void synchronize(Stream stream) override {
    check(driver().stream_synchronize(stream), "wait for a stream");
  }

  bool is_capturing(Stream stream) const override {
    int status = 0;
    check(driver().stream_capturing(stream, &status), "query the stream");
    return status != 0;
  }

  std::unique_ptr<Graph> record(Stream stream, std::function<void()> enqueue) override {
    return std::make_unique<DriverGraph<driver, check>>(stream, enqueue);
  }
};

// Throws UsageError unless `index` is below what `count_devices` returns.
inline void check_device_index(Backend backend, int index, int (*count_devices)()) {
  std::string reason;
  try {
    const int count = count_devices();
    if (index >= 0 && index < count) return;
    reason = fmt::format("the driver sees {} GPUs", count);
  } catch (const Error& error) {
    reason = error.what();
  }
  throw UsageError("there is no {}:{}: {}", backend_name(backend), index, reason);
}

inline Discovery discover_with(Backend backend, int (*count_devices)(), DeviceInfo (*describe)(int index)) {
  Discovery found{.backend = backend};
  try {
    for (int index = 0; index < count_devices(); ++index) found.devices.push_back(describe(index));
  } catch (const Error& error) {
    found.problem = error.what();
  }
  return found;
}

}  // namespace tilesweep
