#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "sweep/progress.h"
#include "sweep/workers/deadline.h"

namespace tilesweep::cli {

// Messages and progress on standard error. A terminal gets one line that is rewritten, and a log a line now
// and then. It has a thread of its own, so that it moves during a long compile and delays no measurement.
class ProgressDisplay {
 public:
  ProgressDisplay(const Progress& progress, const Deadline& deadline);

  void message(const std::string& text);
  // Ends the progress lines. Messages still show.
  void stop() { thread_ = {}; }

 private:
  void show_until(const std::stop_token& stop, const Progress& progress, const Deadline& deadline);
  void clear();

  std::mutex mutex_;
  bool line_open_ = false;
  std::jthread thread_;
};

}  // namespace tilesweep::cli
