// The CUDA back end. The driver and NVRTC are opened at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "device/compiler.h"
#include "device/device.h"

namespace tilesweep {

Discovery discover_cuda();
// Makes the device's primary context current on this thread.
std::unique_ptr<Device> open_cuda_device(int index);
std::unique_ptr<Compiler> open_nvrtc(std::string_view arch);

// Something that the kernels use and early releases of NVRTC lack.
struct NvrtcFeature {
  std::string_view name;
  std::pair<int, int> since;
};
// The feature for lack of which this release of NVRTC refused `source` with this log, if that was the cause.
std::optional<NvrtcFeature> missing_nvrtc_feature(std::pair<int, int> release, std::string_view source,
                                                  std::string_view log);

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

// Launches that run one after another: those on a stream, or those that one capture records from it.
struct CudaSequence {
  unsigned long long stream = 0;
  unsigned long long capture = 0;  // 0 outside a capture.

  auto operator<=>(const CudaSequence&) const = default;
};
CudaSequence cuda_sequence(Stream stream);

// `action` runs once the graph that `stream` is being captured into, and every instance of it, is destroyed
// and has finished. It runs on a thread of the driver's, and must not call the driver.
void when_graph_is_destroyed(Stream stream, std::function<void()> action);

// Memory for the work that is queued on the stream while the result lives. It may be captured.
Buffer allocate_in_stream(std::size_t bytes, Stream stream);

// While it lives, this thread may make the calls that a capture forbids, such as allocations.
class CudaRelaxedCapture {
 public:
  CudaRelaxedCapture();
  CudaRelaxedCapture(const CudaRelaxedCapture&) = delete;
  CudaRelaxedCapture& operator=(const CudaRelaxedCapture&) = delete;
  ~CudaRelaxedCapture();

 private:
  int mode_;  // The one to go back to.
};

// A number below `slots` that no launch which may overlap with the next one on `stream` will be given, or -1
// if all are taken. A stream keeps its number. A captured launch gets its own, since a graph may replay on
// any stream.
int claim_cuda_slot(Stream stream, int slots);

}  // namespace tilesweep
