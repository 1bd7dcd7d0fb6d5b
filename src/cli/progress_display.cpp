#include "cli/progress_display.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "cli/tune_output.h"

namespace tilesweep::cli {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr double kLogEverySeconds = 2;

// A line that wraps cannot be rewritten.
std::string cut_to_terminal(std::string line) {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && line.size() >= size.ws_col)
    line.resize(size.ws_col - 1);
  return line;
}

}  // namespace

ProgressDisplay::ProgressDisplay(const Progress& progress, const Deadline& deadline)
    : thread_([&](const std::stop_token& stop) { show_until(stop, progress, deadline); }) {}

void ProgressDisplay::clear() {
  if (std::exchange(line_open_, false)) std::fputs("\r\033[K", stderr);
}

void ProgressDisplay::message(const std::string& text) {
  const std::lock_guard lock(mutex_);
  clear();
  fmt::print(stderr, "tilesweep: {}\n", one_line(text));
}

void ProgressDisplay::show_until(const std::stop_token& stop, const Progress& progress,
                                 const Deadline& deadline) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  double logged_at = 0;
  ProgressText text(progress);
  std::condition_variable_any stopping;
  std::unique_lock lock(mutex_);
  while (!stopping.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
    if (progress.searches.total == 0) continue;
    const std::string line = text.at(deadline.elapsed(), deadline.remaining());
    if (!terminal && deadline.elapsed() < logged_at + kLogEverySeconds) continue;
    logged_at = deadline.elapsed();
    std::fputs((terminal ? '\r' + cut_to_terminal(line) + "\033[K" : line + '\n').c_str(), stderr);
    line_open_ = terminal;
  }
  clear();
}

}  // namespace tilesweep::cli
