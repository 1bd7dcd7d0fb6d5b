// The part of the HIP runtime that tilesweep uses, declared here so that building needs no ROCm.
// tests/device/hip_abi_check.cpp compares it with AMD's header.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tilesweep::hip {

using Result = int;
using Handle = void*;

constexpr Result kErrorNoDevice = 100;
constexpr Result kErrorIllegalAddress = 700;
constexpr Result kErrorLaunchTimeout = 702;
constexpr Result kErrorAssert = 710;
constexpr Result kErrorLaunchFailed = 719;
constexpr int kCopyAnyDirection = 4;

// hipDeviceProp_tR0600, whose layout is fixed.
struct Properties {
  std::array<char, 256> name;
  std::array<char, 16> uuid;
  std::array<char, 16> unused_1;
  std::size_t memory_bytes;
  std::size_t shared_bytes;
  std::array<char, 84> unused_2;
  int multiprocessors;
  std::array<char, 224> unused_3;
  int l2_bytes;
  std::array<char, 540> unused_4;
  std::array<char, 256> target;  // "gfx942:sramecc+:xnack-"
  std::array<char, 56> unused_5;
};

// X(member, exported symbol, parameters)
#define TILESWEEP_HIP_FUNCTIONS(X)                                                                          \
  X(version, hipRuntimeGetVersion, (int*))                                                                  \
  X(error_name, hipDrvGetErrorName, (Result, const char**))                                                 \
  X(forget_error, hipGetLastError, ())                                                                      \
  X(device_count, hipGetDeviceCount, (int*))                                                                \
  X(device_get, hipGetDevice, (int*))                                                                       \
  X(device_set, hipSetDevice, (int))                                                                        \
  X(device_properties, hipGetDevicePropertiesR0600, (Properties*, int))                                     \
  X(module_load, hipModuleLoadData, (Handle*, const void*))                                                 \
  X(module_unload, hipModuleUnload, (Handle))                                                               \
  X(module_function, hipModuleGetFunction, (Handle*, Handle, const char*))                                  \
  X(resident_blocks, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int*, Handle, int, std::size_t))  \
  X(launch, hipModuleLaunchKernel,                                                                          \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**)) \
  X(allocate, hipMalloc, (void**, std::size_t))                                                             \
  X(free, hipFree, (void*))                                                                                 \
  X(fill, hipMemsetD8Async, (void*, unsigned char, std::size_t, Handle))                                    \
  X(copy, hipMemcpyAsync, (void*, const void*, std::size_t, int, Handle))                                   \
  X(stream_create, hipStreamCreateWithFlags, (Handle*, unsigned))                                           \
  X(stream_destroy, hipStreamDestroy, (Handle))                                                             \
  X(stream_synchronize, hipStreamSynchronize, (Handle))                                                     \
  X(stream_device, hipStreamGetDevice, (Handle, int*))                                                      \
  X(stream_capturing, hipStreamIsCapturing, (Handle, int*))                                                 \
  X(capture_begin, hipStreamBeginCapture, (Handle, int))                                                    \
  X(capture_end, hipStreamEndCapture, (Handle, Handle*))                                                    \
  X(graph_instantiate, hipGraphInstantiateWithFlags, (Handle*, Handle, unsigned long long))                 \
  X(graph_upload, hipGraphUpload, (Handle, Handle))                                                         \
  X(graph_launch, hipGraphLaunch, (Handle, Handle))                                                         \
  X(graph_destroy, hipGraphDestroy, (Handle))                                                               \
  X(executable_destroy, hipGraphExecDestroy, (Handle))

struct Runtime {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a declarator's parts.
#define TILESWEEP_DECLARE(member, symbol, parameters) Result(*member) parameters = nullptr;
  TILESWEEP_HIP_FUNCTIONS(TILESWEEP_DECLARE)
#undef TILESWEEP_DECLARE
};

// Throws Error if ROCm is not installed. It needs no GPU.
const Runtime& runtime();

// "6.3.42134"
std::string release();

// Where to look for another library of the same ROCm as the runtime, such as "hiprtc".
std::vector<std::string> beside_runtime(std::string_view name, const std::vector<int>& versions);

// Throws DeviceFault if a kernel faulted, and DeviceError for any other failure.
void check(Result result, const char* doing);

}  // namespace tilesweep::hip
