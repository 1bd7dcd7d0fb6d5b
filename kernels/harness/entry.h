// The entry point of a harness job. Include it last, after `run(const JOB&)` has been defined.
#pragma once

#include "kernels/harness/portable.h"

namespace tilesweep::harness {

#if defined(__CUDACC__)
extern "C" __global__ void __launch_bounds__(kThreads, 2) harness_job(const JOB job) { run(job); }
#elif defined(__HIP__)
extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, kThreads))) void harness_job(const JOB job) {
  run(job);
}
#else
extern "C" void harness_job(void** arguments) { run(JOB(*static_cast<const JOB*>(arguments[0]))); }
#endif

}  // namespace tilesweep::harness
