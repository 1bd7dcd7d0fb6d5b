#pragma once

#include <string>
#include <vector>

namespace tilesweep {

// A library opened at run time. It stays loaded until the process ends, as GPU run times require.
class SharedLibrary {
 public:
  // Opens the first of `candidates` (sonames or paths) that loads. Throws Error that names `what` if none
  // does.
  SharedLibrary(std::string what, const std::vector<std::string>& candidates);

  // Points `function` at the symbol. Throws Error if the library lacks it.
  template <typename Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace tilesweep
