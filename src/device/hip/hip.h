// The HIP back end, for ROCm 6 and 7. The runtime and hipRTC are opened at run time.
#pragma once

#include <memory>
#include <string_view>

#include "device/compiler.h"
#include "device/device.h"

namespace tilesweep {

Discovery discover_hip();
// Makes the device current on this thread.
std::unique_ptr<Device> open_hip_device(int index);
std::unique_ptr<Compiler> open_hiprtc(std::string_view arch);

// Makes a stream's device current for as long as it lives. The default stream stands for the thread's current
// device.
class HipDeviceScope {
 public:
  explicit HipDeviceScope(Stream stream);
  HipDeviceScope(const HipDeviceScope&) = delete;
  HipDeviceScope& operator=(const HipDeviceScope&) = delete;
  ~HipDeviceScope();

  int index() const { return index_; }

 private:
  int previous_ = 0;
  int index_ = 0;
};

}  // namespace tilesweep
