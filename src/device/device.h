#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/device_info.h"
#include "launch/geometry.h"
#include "support/error.h"

namespace tilesweep {

// A CUstream or hipStream_t. The CPU back end ignores it and works at once.
using Stream = void*;

// The driver refused a call, and the device still works.
class DeviceError : public Error {
 public:
  using Error::Error;
};

// A kernel faulted. The process cannot use the device again.
class DeviceFault : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// Device memory, aligned to 256 bytes and freed with its last owner.
using Buffer = std::shared_ptr<std::byte>;

// Whether a launch may begin before the kernel ahead of it has finished. This is CUDA's programmatic
// dependent launch, and the kernel must call griddepcontrol.wait before it reads.
enum class Overlap : bool { none, with_previous };

// A loaded kernel. On the CPU its entry is `void entry(void** arguments)`, called once whatever the grid.
class Function {
 public:
  virtual ~Function() = default;

  // `arguments` points at each of the kernel's parameters.
  virtual void launch(const Geometry& geometry, void** arguments, Stream stream,
                      Overlap overlap = Overlap::none) const = 0;
  // How many clusters of this geometry the device runs at once. The grid is ignored.
  virtual int resident_clusters(const Geometry& geometry) const = 0;
};

// Recorded launches, which replay with no host work between them.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch(Stream stream) const = 0;
};

// What a management library says of a device at one moment. Zero stands for unknown.
struct DeviceConditions {
  int sm_clock_mhz = 0;
  int memory_clock_mhz = 0;
  bool throttled = false;  // By power or heat.
  int other_processes = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual DeviceConditions conditions() const = 0;
  virtual std::unique_ptr<Function> load(const std::string& binary, const std::string& entry) = 0;

  virtual Buffer allocate(std::size_t bytes) = 0;
  virtual void fill(void* target, std::uint8_t value, std::size_t bytes, Stream stream) = 0;
  // Copies between any two of host and device memory, after the stream's earlier work, and waits for it.
  virtual void copy(void* target, const void* source, std::size_t bytes, Stream stream) = 0;

  // A new stream, destroyed with its last owner.
  virtual std::shared_ptr<void> create_stream() = 0;
  virtual void synchronize(Stream stream) = 0;
  // Whether work on the stream is going into a graph, so that nothing may be allocated or waited for.
  virtual bool is_capturing(Stream /*stream*/) const { return false; }
  // Records what `enqueue` launches on `stream`, ready to replay. The CPU back end keeps `enqueue` and calls
  // it at each replay, so what it refers to must outlive the graph.
  virtual std::unique_ptr<Graph> record(Stream stream, std::function<void()> enqueue) = 0;
};

// What one back end found.
struct Discovery {
  Backend backend = Backend::cpu;
  std::vector<DeviceInfo> devices;
  std::string problem;  // Why there are none, or why they cannot be used.
};

// Asks each back end, GPUs first. This loads the drivers but creates no context.
std::vector<Discovery> discover_devices();

// Opens "cuda:I", "hip:I" or "cpu" and makes it current on this thread. Throws UsageError if there is none
// such.
std::unique_ptr<Device> open_device(std::string_view id);

}  // namespace tilesweep
