#include "runtime/fork_guard.h"

#include <pthread.h>

#include <atomic>

#include "support/error.h"

namespace tilesweep {
namespace {

std::atomic<int> cold_sections = 0;
bool forked_while_cold = false;

// Making the fork wait instead would stall it for as long as a compile takes.
[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked_while_cold = forked_while_cold || cold_sections > 0; });
}

}  // namespace

ColdSection::ColdSection() { ++cold_sections; }
ColdSection::~ColdSection() { --cold_sections; }

void require_sound_fork() {
  if (!forked_while_cold) return;
  throw Error(
      "this process was forked while another thread was preparing a call, so it cannot use tilesweep: fork "
      "before or after the first calls, or start the process with spawn");
}

}  // namespace tilesweep
