// The CUDA back end. The driver and NVRTC are opened at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "device/compiler.h"
#include "device/device.h"

namespace tilesweep {

Discovery discover_cuda();
// Makes the device's primary context current on this thread.
std::unique_ptr<Device> open_cuda_device(int index);
std::unique_ptr<Compiler> open_nvrtc(std::string_view arch);

// Where to look for a library of the CUDA toolkit, such as "nvrtc": releases that the driver can run, newest
// first.
std::vector<std::string> cuda_library_candidates(std::string_view name);

// Makes a stream's context current for as long as it lives. The default stream stands for the thread's
// current context or, on a thread that has none, for the first device's primary context.
class CudaContextScope {
 public:
  explicit CudaContextScope(Stream stream);
  CudaContextScope(const CudaContextScope&) = delete;
  CudaContextScope& operator=(const CudaContextScope&) = delete;
  ~CudaContextScope();

  // Never repeats within a process, unlike the context's address.
  std::uint64_t id() const { return id_; }
  // A device that works in this context, and neither retains nor destroys it.
  std::unique_ptr<Device> borrow_device() const;

 private:
  unsigned long long id_ = 0;
  bool pushed_ = false;
};

// A number below `slots` that no launch which may overlap with the next one on `stream` will be given, or -1
// if all are taken. A stream keeps its number. A captured launch gets its own, since a graph may replay on
// any stream.
int claim_cuda_slot(Stream stream, int slots);

}  // namespace tilesweep
