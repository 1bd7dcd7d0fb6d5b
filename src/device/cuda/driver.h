// The part of the CUDA Driver API that tilesweep uses, declared here so that building needs no toolkit.
// tests/device/cuda_abi_test.cpp compares it with NVIDIA's header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilesweep::cuda {

using Result = int;
using Handle = void*;

constexpr Result kErrorNoDevice = 100;
constexpr Result kErrorIllegalAddress = 700;
constexpr Result kErrorLaunchTimeout = 702;
constexpr Result kErrorAssert = 710;
constexpr Result kErrorHardwareStack = 714;
constexpr Result kErrorLaunchFailed = 719;

constexpr int kDeviceMultiprocessors = 16;
constexpr int kDeviceMemoryClockKhz = 36;
constexpr int kDeviceMemoryBusBits = 37;
constexpr int kDeviceL2Bytes = 38;
constexpr int kDeviceCapabilityMajor = 75;
constexpr int kDeviceCapabilityMinor = 76;
constexpr int kDeviceMaxSharedOptIn = 97;
constexpr int kFunctionStaticShared = 1;
constexpr int kFunctionMaxDynamicShared = 8;
constexpr int kLaunchClusterDimension = 4;
constexpr int kLaunchProgrammaticSerialization = 6;
constexpr unsigned kUserObjectNoDestructorSync = 1;
constexpr unsigned kGraphUserObjectMove = 1;
constexpr int kTensorUint8 = 0;
constexpr int kTensorUint16 = 1;
constexpr int kTensorUint32 = 2;
constexpr int kTensorPromote256 = 3;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// X(member, exported symbol, parameters). Device addresses are pointers, which have the same representation.
#define TILESWEEP_CUDA_FUNCTIONS(X)                                                                 \
  X(init, cuInit, (unsigned))                                                                       \
  X(error_name, cuGetErrorName, (Result, const char**))                                             \
  X(error_text, cuGetErrorString, (Result, const char**))                                           \
  X(device_count, cuDeviceGetCount, (int*))                                                         \
  X(device_get, cuDeviceGet, (int*, int))                                                           \
  X(device_name, cuDeviceGetName, (char*, int, int))                                                \
  X(device_uuid, cuDeviceGetUuid_v2, (void*, int))                                                  \
  X(device_memory, cuDeviceTotalMem_v2, (std::size_t*, int))                                        \
  X(device_attribute, cuDeviceGetAttribute, (int*, int, int))                                       \
  X(primary_retain, cuDevicePrimaryCtxRetain, (Handle*, int))                                       \
  X(context_get, cuCtxGetCurrent, (Handle*))                                                        \
  X(context_set, cuCtxSetCurrent, (Handle))                                                         \
  X(context_push, cuCtxPushCurrent_v2, (Handle))                                                    \
  X(context_pop, cuCtxPopCurrent_v2, (Handle*))                                                     \
  X(context_id, cuCtxGetId, (Handle, unsigned long long*))                                          \
  X(context_device, cuCtxGetDevice, (int*))                                                         \
  X(module_load, cuModuleLoadData, (Handle*, const void*))                                          \
  X(module_unload, cuModuleUnload, (Handle))                                                        \
  X(module_function, cuModuleGetFunction, (Handle*, Handle, const char*))                           \
  X(function_get, cuFuncGetAttribute, (int*, int, Handle))                                          \
  X(function_set, cuFuncSetAttribute, (Handle, int, int))                                           \
  X(resident_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, (int*, Handle, int, std::size_t)) \
  X(resident_clusters, cuOccupancyMaxActiveClusters, (int*, Handle, const LaunchConfig*))           \
  X(launch, cuLaunchKernelEx, (const LaunchConfig*, Handle, void**, void**))                        \
  X(allocate, cuMemAlloc_v2, (void**, std::size_t))                                                 \
  X(free, cuMemFree_v2, (void*))                                                                    \
  X(allocate_async, cuMemAllocAsync, (void**, std::size_t, Handle))                                 \
  X(free_async, cuMemFreeAsync, (void*, Handle))                                                    \
  X(fill, cuMemsetD8Async, (void*, unsigned char, std::size_t, Handle))                             \
  X(copy, cuMemcpyAsync, (void*, const void*, std::size_t, Handle))                                 \
  X(stream_create, cuStreamCreate, (Handle*, unsigned))                                             \
  X(stream_destroy, cuStreamDestroy_v2, (Handle))                                                   \
  X(stream_synchronize, cuStreamSynchronize, (Handle))                                              \
  X(stream_context, cuStreamGetCtx, (Handle, Handle*))                                              \
  X(stream_id, cuStreamGetId, (Handle, unsigned long long*))                                        \
  X(stream_capturing, cuStreamIsCapturing, (Handle, int*))                                          \
  X(capture_info, cuStreamGetCaptureInfo_v2,                                                        \
    (Handle, int*, unsigned long long*, Handle*, const Handle**, std::size_t*))                     \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int*))                               \
  X(user_object_create, cuUserObjectCreate, (Handle*, void*, void (*)(void*), unsigned, unsigned))  \
  X(graph_retain_object, cuGraphRetainUserObject, (Handle, Handle, unsigned, unsigned))             \
  X(capture_begin, cuStreamBeginCapture_v2, (Handle, int))                                          \
  X(capture_end, cuStreamEndCapture, (Handle, Handle*))                                             \
  X(graph_instantiate, cuGraphInstantiateWithFlags, (Handle*, Handle, unsigned long long))          \
  X(graph_upload, cuGraphUpload, (Handle, Handle))                                                  \
  X(graph_launch, cuGraphLaunch, (Handle, Handle))                                                  \
  X(graph_destroy, cuGraphDestroy, (Handle))                                                        \
  X(executable_destroy, cuGraphExecDestroy, (Handle))                                               \
  X(encode_tensor_map, cuTensorMapEncodeTiled,                                                      \
    (void*, int, std::uint32_t, const void*, const std::uint64_t*, const std::uint64_t*,            \
     const std::uint32_t*, const std::uint32_t*, int, int, int, int))

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a declarator's parts.
#define TILESWEEP_DECLARE(member, symbol, parameters) Result(*member) parameters = nullptr;
  TILESWEEP_CUDA_FUNCTIONS(TILESWEEP_DECLARE)
#undef TILESWEEP_DECLARE
};

// The initialised driver. Throws Error that says why there is none.
const Driver& driver();

// The newest CUDA release that the installed driver runs, as 1000 * major + 10 * minor, or 0 if there is no
// driver.
int driver_release();

[[noreturn]] void throw_error(Result result, const char* doing);

// Throws DeviceFault if the context is lost, and DeviceError for any other failure.
inline void check(Result result, const char* doing) {
  if (result != 0) throw_error(result, doing);
}

}  // namespace tilesweep::cuda
