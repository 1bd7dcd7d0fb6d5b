#pragma once

#include <cstddef>
#include <functional>

namespace tilesweep {

// The cores that this process may run on.
int usable_cores();

// Calls `work(0)` to `work(count - 1)` on all of them. Rethrows an exception of `work` once all have stopped.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace tilesweep
