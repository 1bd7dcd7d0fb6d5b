// What `tune` prints.
#pragma once

#include <string>
#include <vector>

#include "sweep/tuner.h"

namespace tilesweep::cli {

// Messages and progress on standard error. A terminal gets one line that is rewritten, and a log a line now
// and then.
class TuneProgress {
 public:
  void message(const std::string& text);
  void progress(std::size_t done, std::size_t total);
  void clear();

 private:
  WallClock clock_;
  double shown_at_ = 0;
  bool line_open_ = false;
};

void print_dry_run(const std::vector<Problem>& problems, const Workload& workload, bool json);
// The results go to standard output, and warnings and a last line of counts to standard error.
void print_tune_report(const TuneReport& report, const Workload& workload, double seconds, bool json);

}  // namespace tilesweep::cli
