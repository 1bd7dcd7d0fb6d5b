#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <limits>

namespace tilesweep {

inline constexpr double kForever = std::numeric_limits<double>::infinity();
// How often a waiting thread looks at its deadline.
inline constexpr std::chrono::milliseconds kPollInterval{20};

// Seconds since it was made.
class WallClock {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// When a run must stop: at the end of its budget, or when told to. Threads may share it.
class Deadline {
 public:
  explicit Deadline(double budget_seconds = kForever) : budget_(budget_seconds) {}

  // A signal handler may call this.
  void cancel() { cancelled_ = true; }
  bool limited() const { return budget_ < kForever; }
  double remaining() const { return cancelled_ ? 0 : budget_ - clock_.seconds(); }
  double elapsed() const { return clock_.seconds(); }
  bool passed() const { return remaining() <= 0; }

 private:
  WallClock clock_;
  double budget_;
  std::atomic<bool> cancelled_ = false;
};

// Thrown by a wait that a Deadline ended.
class Stopped : public std::exception {};

}  // namespace tilesweep
