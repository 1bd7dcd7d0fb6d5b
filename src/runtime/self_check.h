// On an architecture that tilesweep's own tests have never run on, a config that was not verified by tuning
// must match the reference once before the library launches it.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "families/family.h"

namespace tilesweep {

bool needs_self_check(const DeviceInfo& device);

// Safe to share between threads that have the device current.
class SelfCheck {
 public:
  explicit SelfCheck(Device& device) : device_(device) {}

  // Throws Error if the config's program for this call is wrong. The first time, it runs that program on a
  // stream and memory of its own, and waits. That would invalidate a capture, so if `stream` is being
  // captured then, it throws instead.
  void require(const Family& family, const Config& config, const Call& call, Stream stream);

 private:
  Device& device_;
  std::mutex mutex_;
  std::map<std::string, std::optional<std::string>> faults_;  // Of each program that was checked.
};

// A small call that the config serves with the same program as `call`.
Call probe_call(const Operation& operation, const Config& config, const Call& call);

}  // namespace tilesweep
