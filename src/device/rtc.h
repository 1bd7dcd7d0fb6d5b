#pragma once

#include <string>
#include <vector>

#include "device/compiler.h"
#include "support/shared_library.h"

namespace tilesweep {

// The functions that NVRTC and hipRTC have in common, but for their names.
struct Rtc {
  // `prefix` is "nvrtc" or "hiprtc", and `binary_name` what the library calls its output.
  Rtc(const SharedLibrary& library, const std::string& prefix, const std::string& binary_name);

  // Throws CompileError.
  std::string compile(const Program& program, const std::vector<std::string>& options) const;

  struct Output {
    int (*size)(void*, std::size_t*) = nullptr;
    int (*read)(void*, char*) = nullptr;
  };
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(void**) = nullptr;
  int (*run)(void*, int, const char* const*) = nullptr;
  Output log;
  Output binary;
};

}  // namespace tilesweep
