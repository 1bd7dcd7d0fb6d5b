// The CPU back end. The host's C++ compiler turns each program into a shared library.
#pragma once

#include <memory>
#include <string>

#include "device/compiler.h"
#include "device/device.h"

namespace tilesweep {

Discovery discover_cpu();
std::unique_ptr<Device> open_cpu_device();
// The compiler that CXX names, or else `c++`. Throws Error if it does not run.
std::unique_ptr<Compiler> open_host_compiler();

// Throws DeviceError if `binary` does not load or lacks `entry`.
std::unique_ptr<Function> load_cpu_function(const std::string& binary, const std::string& entry);

}  // namespace tilesweep
