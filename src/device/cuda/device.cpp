#include <fmt/ranges.h>

#include <fstream>

#include "device/cuda/cuda.h"
#include "device/cuda/driver.h"
#include "device/cuda/nvml.h"
#include "device/driver_device.h"

namespace tilesweep {
namespace cuda {
namespace {

int attribute_of(int device, int attribute) {
  int value = 0;
  check(driver().device_attribute(&value, attribute, device), "query the device");
  return value;
}

int device_at(int index) {
  int device = 0;
  check(driver().device_get(&device, index), "find the device");
  return device;
}

Handle primary_context(int index) {
  Handle context = nullptr;
  check(driver().primary_retain(&context, device_at(index)), "create a context");
  return context;
}

std::string uuid_of(int device) {
  std::array<unsigned char, 16> bytes{};
  check(driver().device_uuid(bytes.data(), device), "query the device");
  std::string uuid = fmt::format("{:02x}", fmt::join(bytes, ""));
  for (const int position : {20, 16, 12, 8}) uuid.insert(position, "-");
  return "GPU-" + uuid;
}

std::string driver_text() {
  std::string module_version;
  std::ifstream("/sys/module/nvidia/version") >> module_version;
  const int release = driver_release();
  return fmt::format("CUDA {}.{}{}{}", release / 1000, release % 1000 / 10,
                     module_version.empty() ? "" : ", ", module_version);
}

DeviceInfo describe_device(int device) {
  std::array<char, 256> name{};
  std::size_t memory = 0;
  check(driver().device_name(name.data(), name.size(), device), "query the device");
  check(driver().device_memory(&memory, device), "query the device");
  const std::string arch = fmt::format("sm{}{}", attribute_of(device, kDeviceCapabilityMajor),
                                       attribute_of(device, kDeviceCapabilityMinor));
  const double transfers_per_ns = 2e-6 * attribute_of(device, kDeviceMemoryClockKhz);
  return {.id = fmt::format("cuda:{}", device),
          .backend = Backend::cuda,
          .name = name.data(),
          .arch = arch,
          .uuid = uuid_of(device),
          .sm_count = attribute_of(device, kDeviceMultiprocessors),
          .cache_bytes = attribute_of(device, kDeviceL2Bytes),
          .memory_bytes = static_cast<std::int64_t>(memory),
          .memory_gbps = transfers_per_ns * attribute_of(device, kDeviceMemoryBusBits) / 8,
          .driver = driver_text(),
          .compiler = open_nvrtc(arch)->identity(),
          .shared_bytes = attribute_of(device, kDeviceMaxSharedOptIn)};
}

std::array<unsigned, 3> as_unsigned(const Dim3& dim) {
  return {static_cast<unsigned>(dim.x), static_cast<unsigned>(dim.y), static_cast<unsigned>(dim.z)};
}

// A LaunchConfig with the attributes that it points at.
class LaunchRequest {
 public:
  LaunchRequest(const Geometry& geometry, Stream stream, Overlap overlap)
      : config_{as_unsigned(geometry.grid),
                as_unsigned(geometry.block),
                static_cast<unsigned>(geometry.shared_bytes),
                stream,
                attributes_.data(),
                0} {
    if (geometry.cluster.volume() > 1) {
      const auto [x, y, z] = as_unsigned(geometry.cluster);
      attributes_.at(config_.attribute_count++) = {kLaunchClusterDimension, {x, y, z}};
    }
    if (overlap == Overlap::with_previous) {
      attributes_.at(config_.attribute_count++) = {kLaunchProgrammaticSerialization, {1}};
    }
  }
  LaunchRequest(const LaunchRequest&) = delete;
  LaunchRequest& operator=(const LaunchRequest&) = delete;

  const LaunchConfig* get() const { return &config_; }

 private:
  std::array<LaunchAttribute, 2> attributes_{};
  LaunchConfig config_;
};

class CudaFunction final : public Function {
 public:
  CudaFunction(const std::string& binary, const std::string& entry, int device)
      : module_(binary, entry), sm_count_(attribute_of(device, kDeviceMultiprocessors)) {
    int static_shared = 0;
    check(driver().function_get(&static_shared, kFunctionStaticShared, function_), "query a kernel");
    check(driver().function_set(function_, kFunctionMaxDynamicShared,
                                attribute_of(device, kDeviceMaxSharedOptIn) - static_shared),
          "raise a kernel's shared memory limit");
  }

  void launch(const Geometry& geometry, void** arguments, Stream stream, Overlap overlap) const override {
    check(driver().launch(LaunchRequest(geometry, stream, overlap).get(), function_, arguments, nullptr),
          "launch a kernel");
  }

  int resident_clusters(const Geometry& geometry) const override {
    if (geometry.cluster.volume() == 1) return module_.resident_blocks(geometry) * sm_count_;
    int count = 0;
    Geometry one_cluster = geometry;
    one_cluster.grid = geometry.cluster;
    check(driver().resident_clusters(&count, function_,
                                     LaunchRequest(one_cluster, nullptr, Overlap::none).get()),
          "work out a kernel's occupancy");
    return count;
  }

 private:
  DriverModule<driver, check> module_;
  Handle function_ = module_.function;
  int sm_count_;
};

// Works in the context that is current on the calling thread.
class CudaDevice final : public DriverDevice<driver, check> {
 public:
  CudaDevice() {
    check(driver().context_device(&device_), "find the context's device");
    info_ = describe_device(device_);
  }

  const DeviceInfo& info() const override { return info_; }
  DeviceConditions conditions() const override { return read_conditions(info_.uuid); }

  std::unique_ptr<Function> load(const std::string& binary, const std::string& entry) override {
    return std::make_unique<CudaFunction>(binary, entry, device_);
  }

  void copy(void* target, const void* source, std::size_t bytes, Stream stream) override {
    check(driver().copy(target, source, bytes, stream), "copy memory");
    synchronize(stream);
  }

 private:
  int device_ = 0;
  DeviceInfo info_;
};

int count_devices() {
  int count = 0;
  check(driver().device_count(&count), "count devices");
  return count;
}

}  // namespace
}  // namespace cuda

Discovery discover_cuda() {
  return discover_with(Backend::cuda, cuda::count_devices,
                       [](int index) { return cuda::describe_device(cuda::device_at(index)); });
}

std::unique_ptr<Device> open_cuda_device(int index) {
  check_device_index(Backend::cuda, index, cuda::count_devices);
  cuda::check(cuda::driver().context_set(cuda::primary_context(index)), "enter a context");
  return std::make_unique<cuda::CudaDevice>();
}

CudaContextScope::CudaContextScope(Stream stream) {
  const cuda::Driver& api = cuda::driver();
  cuda::Handle current = nullptr;
  cuda::check(api.context_get(&current), "find the current context");
  cuda::Handle wanted = current;
  // The handles 0, 1 and 2 are the default streams, which belong to whichever context is current.
  if (reinterpret_cast<std::uintptr_t>(stream) > 2) {
    cuda::check(api.stream_context(stream, &wanted), "find the stream's context");
  } else if (current == nullptr) {
    static const cuda::Handle first = cuda::primary_context(0);
    wanted = first;
  }
  cuda::check(api.context_id(wanted, &id_), "identify the context");
  pushed_ = wanted != current;
  if (pushed_) cuda::check(api.context_push(wanted), "enter the stream's context");
}

CudaContextScope::~CudaContextScope() {
  cuda::Handle left = nullptr;
  if (pushed_) cuda::driver().context_pop(&left);
}

std::unique_ptr<Device> CudaContextScope::borrow_device() const {
  return std::make_unique<cuda::CudaDevice>();
}

}  // namespace tilesweep
