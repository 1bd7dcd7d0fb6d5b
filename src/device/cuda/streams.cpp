// What launches need to know about streams and graph capture.
#include <map>
#include <mutex>

#include "device/cuda/cuda.h"
#include "device/cuda/driver.h"
#include "device/driver_device.h"

namespace tilesweep {

CudaSequence cuda_sequence(Stream stream) {
  CudaSequence sequence;
  int status = 0;
  cuda::check(cuda::driver().capture_info(stream, &status, &sequence.capture, nullptr, nullptr, nullptr),
              "query the stream");
  // A stream that is being captured does not tell its ID, but its address is its own until the capture ends.
  if (status != 0) return {reinterpret_cast<std::uintptr_t>(stream), sequence.capture};
  sequence.capture = 0;
  cuda::check(cuda::driver().stream_id(stream, &sequence.stream), "identify the stream");
  return sequence;
}

int claim_cuda_slot(Stream stream, int slots) {
  const CudaSequence sequence = cuda_sequence(stream);
  static std::mutex mutex;
  static std::map<CudaSequence, int> slot_of_stream;
  static int taken = 0;
  const std::lock_guard lock(mutex);
  if (const auto known = slot_of_stream.find(sequence); known != slot_of_stream.end()) return known->second;
  if (taken >= slots) return -1;
  if (sequence.capture == 0) slot_of_stream.emplace(sequence, taken);
  return taken++;
}

void when_graph_is_destroyed(Stream stream, std::function<void()> action) {
  using Action = std::function<void()>;
  const cuda::Driver& api = cuda::driver();
  int status = 0;
  cuda::Handle graph = nullptr;
  cuda::check(api.capture_info(stream, &status, nullptr, &graph, nullptr, nullptr), "query the stream");
  auto owned = std::make_unique<Action>(std::move(action));
  cuda::Handle object = nullptr;
  cuda::check(api.user_object_create(
                  &object, owned.get(),
                  [](void* pointer) { (*std::unique_ptr<Action>(static_cast<Action*>(pointer)))(); }, 1,
                  cuda::kUserObjectNoDestructorSync),
              "tie memory to a graph");
  std::ignore = owned.release();
  cuda::check(api.graph_retain_object(graph, object, 1, cuda::kGraphUserObjectMove), "tie memory to a graph");
}

Buffer allocate_in_stream(std::size_t bytes, Stream stream) {
  void* address = nullptr;
  cuda::check(cuda::driver().allocate_async(&address, bytes, stream), "allocate a workspace");
  return {static_cast<std::byte*>(address),
          [stream](void* memory) { cuda::driver().free_async(memory, stream); }};
}

CudaRelaxedCapture::CudaRelaxedCapture() : mode_(kCaptureRelaxed) {
  cuda::check(cuda::driver().exchange_capture_mode(&mode_), "relax graph capture");
}

CudaRelaxedCapture::~CudaRelaxedCapture() { cuda::driver().exchange_capture_mode(&mode_); }

}  // namespace tilesweep
