// Compares our declarations of the HIP runtime with AMD's header. scripts/cross_check.sh builds and runs it.
#include <hip/hip_runtime_api.h>

#include <cstdio>

#include "device/driver_device.h"
#include "device/hip/runtime.h"
#include "helpers/same_abi.h"

namespace tilesweep::hip {

static_assert(kErrorNoDevice == hipErrorNoDevice);
static_assert(kErrorIllegalAddress == hipErrorIllegalAddress);
static_assert(kErrorLaunchTimeout == hipErrorLaunchTimeOut);
static_assert(kErrorAssert == hipErrorAssert);
static_assert(kErrorLaunchFailed == hipErrorLaunchFailure);
static_assert(kCopyAnyDirection == hipMemcpyDefault);
static_assert(kCaptureRelaxed == hipStreamCaptureModeRelaxed);
static_assert(kStreamNonBlocking == hipStreamNonBlocking);
static_assert(hipSuccess == 0 && hipStreamCaptureStatusNone == 0);

static_assert(sizeof(Properties) == sizeof(hipDeviceProp_tR0600));
static_assert(alignof(Properties) == alignof(hipDeviceProp_tR0600));
#define CHECK_FIELD(ours, theirs)                                                       \
  static_assert(offsetof(Properties, ours) == offsetof(hipDeviceProp_tR0600, theirs) && \
                sizeof(Properties::ours) == sizeof(hipDeviceProp_tR0600::theirs))
CHECK_FIELD(name, name);
CHECK_FIELD(uuid, uuid);
CHECK_FIELD(memory_bytes, totalGlobalMem);
CHECK_FIELD(shared_bytes, sharedMemPerBlock);
CHECK_FIELD(multiprocessors, multiProcessorCount);
CHECK_FIELD(l2_bytes, l2CacheSize);
CHECK_FIELD(target, gcnArchName);

// The header overloads some functions with templates, which deduction could not choose among.
using Allocate = hipError_t (*)(void**, std::size_t);
#define hipMalloc *static_cast<Allocate>(hipMalloc)

}  // namespace tilesweep::hip

int main() {
  using namespace tilesweep::hip;
  int wrong = 0;
#define CHECK_SIGNATURE(member, symbol, parameters) \
  if (!same_abi(Runtime().member, decltype(&symbol){})) ++wrong, std::puts(#symbol " is declared wrongly");
  TILESWEEP_HIP_FUNCTIONS(CHECK_SIGNATURE)
  return wrong == 0 ? 0 : 1;
}
