#include "families/request.h"

#include "families/kernel.h"

namespace tilesweep::c_interface {

static_assert(TILESWEEP_MAX_WORKSPACE_BYTES == kMaxWorkspaceBytes);

void throw_out_of_range(const char* field, std::int64_t value, std::int64_t low, std::int64_t high) {
  throw UsageError("{} is {}, but must be from {} to {}", field, value, low, high);
}

void throw_bad_pointer(const char* field, const void* pointer, int element_bytes) {
  if (pointer == nullptr) throw UsageError("{} is null", field);
  throw UsageError("{} is not aligned to its {}-byte elements", field, element_bytes);
}

}  // namespace tilesweep::c_interface
