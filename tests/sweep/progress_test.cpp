#include "sweep/progress.h"

#include "helpers/testing.h"
#include "sweep/workers/deadline.h"

namespace tilesweep {

TEST_CASE("progress names its phase and the time left") {
  Progress progress;
  ProgressText text(progress);
  progress.searches.total = 14;
  progress.buckets.total = 8;
  progress.compiles.total = 12;
  CHECK(text.at(1, kForever) ==
        "compiling: 0 of 12 kernels, 0 of 14 problems; 1 s so far, time left not known yet");
  progress.compiles.done = 4;
  CHECK_THAT(text.at(2, kForever), mentions("4 of 12 kernels") && mentions("at least 4 s left"));

  // The searches that an earlier run finished say nothing about the pace.
  progress.compiles.done = 12;
  progress.searches.done = 8;
  progress.reused = 4;
  CHECK(text.at(10, kForever) == "searching: 8 of 14 problems; 10 s so far, about 20 s left");
  CHECK_THAT(text.at(10, 5), mentions("at most 5 s left"));
  progress.partial = 4;
  CHECK_THAT(text.at(10, kForever), mentions("about 6 s left"));
  progress.partial = 0;

  progress.searches.done = 14;
  progress.comparing = true;
  progress.buckets.done = 2;
  CHECK(text.at(70, kForever) == "comparing buckets: 2 of 8 buckets; 70 s so far, about 3 min left");
}

}  // namespace tilesweep
