#include "support/shared_library.h"

#include <dlfcn.h>

#include "support/error.h"

namespace tilesweep {

SharedLibrary::SharedLibrary(std::string what, const std::vector<std::string>& candidates)
    : what_(std::move(what)) {
  std::string first_failure;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_failure.empty()) first_failure = dlerror();
  }
  throw Error("{} was not found ({})", what_, first_failure);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Error("{} is too old: it lacks {}", what_, name);
  return address;
}

}  // namespace tilesweep
