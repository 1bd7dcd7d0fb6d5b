#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace tilesweep {

// The work failed. The message is one line that names the cause; the CLI exits with status 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The caller's arguments or input files are at fault. The CLI exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilesweep
