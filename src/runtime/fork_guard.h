// A forked child has none of its parent's other threads. It would wait for ever for a lock, a compile or a
// static's initialisation that one of them had begun, so its calls fail instead.
#pragma once

namespace tilesweep {

// Marks work that takes locks or initialises statics. A warm call does neither.
class ColdSection {
 public:
  ColdSection();
  ColdSection(const ColdSection&) = delete;
  ColdSection& operator=(const ColdSection&) = delete;
  ~ColdSection();
};

// Throws Error if this process was forked during a ColdSection. It takes no lock.
void require_sound_fork();

}  // namespace tilesweep
