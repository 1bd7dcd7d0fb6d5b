#include <cstring>

#include "device/driver_device.h"
#include "device/hip/hip.h"
#include "device/hip/runtime.h"
#include "launch/grid_caps.h"

namespace tilesweep {
namespace hip {
namespace {

int count_devices() {
  int count = 0;
  const Result result = runtime().device_count(&count);
  if (result == kErrorNoDevice) throw Error("the HIP runtime sees no GPU");
  check(result, "count devices");
  return count;
}

template <std::size_t Size>
std::string text_of(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

// HIP does not report the Infinity Cache behind L2. These are the largest that each family has.
std::int64_t infinity_cache_bytes(std::string_view arch) {
  const int mebibytes = arch == "gfx942" || arch == "gfx950" ? 256 : arch.starts_with("gfx1") ? 128 : 0;
  return std::int64_t{mebibytes} << 20;
}

// The bandwidth stays unknown: HIP gives a memory clock, but not how many transfers it stands for.
DeviceInfo describe_device(int index) {
  Properties properties{};
  check(runtime().device_properties(&properties, index), "query the device");
  const std::string target = text_of(properties.target);
  const std::string arch = target.substr(0, target.find(':'));
  return {.id = fmt::format("hip:{}", index),
          .backend = Backend::hip,
          .name = text_of(properties.name),
          .arch = arch,
          .uuid = "GPU-" + text_of(properties.uuid),
          .sm_count = properties.multiprocessors,
          .cache_bytes = std::max<std::int64_t>(properties.l2_bytes, infinity_cache_bytes(arch)),
          .memory_bytes = static_cast<std::int64_t>(properties.memory_bytes),
          .driver = "HIP " + release(),
          .compiler = open_hiprtc(arch)->identity(),
          .shared_bytes = static_cast<int>(properties.shared_bytes)};
}

class HipFunction final : public Function {
 public:
  HipFunction(std::string binary, const std::string& entry, int sm_count)
      : binary_(std::move(binary)), module_(binary_, entry), sm_count_(sm_count) {}

  void launch(const Geometry& geometry, void** arguments, Stream stream, Overlap /*overlap*/) const override {
    check_launch_limits(geometry, Backend::hip);
    const auto& [grid, block, cluster, shared_bytes] = geometry;
    check(runtime().launch(module_.function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes,
                           stream, arguments, nullptr),
          "launch a kernel");
  }

  int resident_clusters(const Geometry& geometry) const override {
    return module_.resident_blocks(geometry) * sm_count_;
  }

 private:
  std::string binary_;  // The runtime may keep pointers into it.
  DriverModule<runtime, check> module_;
  int sm_count_;
};

class HipDevice final : public DriverDevice<runtime, check> {
 public:
  explicit HipDevice(int index) : info_(describe_device(index)) {}

  const DeviceInfo& info() const override { return info_; }
  DeviceConditions conditions() const override { return {}; }

  std::unique_ptr<Function> load(const std::string& binary, const std::string& entry) override {
    return std::make_unique<HipFunction>(binary, entry, info_.sm_count);
  }

  void copy(void* target, const void* source, std::size_t bytes, Stream stream) override {
    check(runtime().copy(target, source, bytes, kCopyAnyDirection, stream), "copy memory");
    synchronize(stream);
  }

 private:
  DeviceInfo info_;
};

}  // namespace
}  // namespace hip

Discovery discover_hip() { return discover_with(Backend::hip, hip::count_devices, hip::describe_device); }

std::unique_ptr<Device> open_hip_device(int index) {
  check_device_index(Backend::hip, index, hip::count_devices);
  hip::check(hip::runtime().device_set(index), "select the device");
  return std::make_unique<hip::HipDevice>(index);
}

HipDeviceScope::HipDeviceScope(Stream stream) {
  const hip::Runtime& api = hip::runtime();
  hip::check(api.device_get(&previous_), "find the current device");
  index_ = previous_;
  // The handles 0, 1 and 2 are the default streams.
  if (reinterpret_cast<std::uintptr_t>(stream) > 2)
    hip::check(api.stream_device(stream, &index_), "find the stream's device");
  if (index_ != previous_) hip::check(api.device_set(index_), "select the stream's device");
}

HipDeviceScope::~HipDeviceScope() {
  if (index_ != previous_) hip::runtime().device_set(previous_);
}

}  // namespace tilesweep
