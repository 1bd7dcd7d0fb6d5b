// The harness's kernels, for CUDA, HIP and the CPU. JOB names the one to compile: a struct of jobs.h.
#include "kernels/harness/compare.h"
#include "kernels/harness/fill.h"
#include "kernels/harness/four_bit.h"
#include "kernels/harness/reference.h"

namespace tilesweep::harness {

TS_INLINE void run(const Stamp& job) {
  if (global_thread() != 0) return;
  u64 now = nanoseconds();
  for (const u64 end = now + job.wait_ns; now < end;) now = nanoseconds();
  *job.time = now;
}

TS_INLINE void run(const Evict& job) {
  u64 sum = 0;
  for (i64 i = global_thread(); i < job.count; i += thread_count()) sum += job.words[i];
  if (sum != 0) *job.sink = sum;  // Never, but the compiler cannot know.
}

}  // namespace tilesweep::harness

#include "kernels/harness/entry.h"
