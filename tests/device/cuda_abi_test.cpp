#include "device/cuda/driver.h"
#include "device/cuda/tensor_map.h"
#include "device/driver_device.h"
#include "helpers/testing.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#include <cudaTypedefs.h>

#include "helpers/same_abi.h"

// Every driver exports it, but CUDA 13 declares only its type.
extern "C" std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;

namespace tilesweep::cuda {

TEST_CASE("our declarations of the CUDA driver match NVIDIA's header") {
#define CHECK_SIGNATURE(member, symbol, parameters) CHECK(same_abi(Driver().member, decltype(&symbol){}));
  TILESWEEP_CUDA_FUNCTIONS(CHECK_SIGNATURE)
#undef CHECK_SIGNATURE

  CHECK(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
  CHECK(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
  CHECK(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
  CHECK(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
  CHECK(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
  CHECK(sizeof(TensorMap) == sizeof(CUtensorMap));
  CHECK(alignof(TensorMap) >= alignof(CUtensorMap));

  const std::vector<std::pair<int, int>> constants{
      {kErrorNoDevice, CUDA_ERROR_NO_DEVICE},
      {kErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS},
      {kErrorLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT},
      {kErrorAssert, CUDA_ERROR_ASSERT},
      {kErrorHardwareStack, CUDA_ERROR_HARDWARE_STACK_ERROR},
      {kErrorLaunchFailed, CUDA_ERROR_LAUNCH_FAILED},
      {kDeviceMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {kDeviceMemoryClockKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
      {kDeviceMemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
      {kDeviceL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {kDeviceCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {kDeviceCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {kDeviceMaxSharedOptIn, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {kFunctionStaticShared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
      {kFunctionMaxDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {kLaunchClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION},
      {kLaunchProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED},
      {kStreamNonBlocking, CU_STREAM_NON_BLOCKING},
      {kUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC},
      {kGraphUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE},
      {kTensorUint8, CU_TENSOR_MAP_DATA_TYPE_UINT8},
      {kTensorUint16, CU_TENSOR_MAP_DATA_TYPE_UINT16},
      {kTensorUint32, CU_TENSOR_MAP_DATA_TYPE_UINT32},
      {kTensorPromote256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B},
      {1, CU_TENSOR_MAP_SWIZZLE_32B},
      {2, CU_TENSOR_MAP_SWIZZLE_64B},
      {3, CU_TENSOR_MAP_SWIZZLE_128B}};
  for (const auto& [ours, theirs] : constants) CHECK(ours == theirs);
}

}  // namespace tilesweep::cuda
#else
TEST_CASE("our declarations of the CUDA driver match NVIDIA's header") {
  SKIP_TEST("cuda.h is not installed");
}
#endif
