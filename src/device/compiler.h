#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "launch/geometry.h"
#include "support/error.h"

namespace tilesweep {

// One kernel, ready to compile.
struct Program {
  using Headers = std::map<std::string, std::string>;

  std::string text;      // The source, macros included.
  std::string entry;     // An extern "C" name.
  Headers headers = {};  // The text of each file that `#include <name>` finds. A name has no folder.

  // Of all the above, after `prefix`.
  std::string hash(std::string_view prefix = {}) const;
};

// The compiler refused a program. The message holds its log.
class CompileError : public Error {
 public:
  using Error::Error;
};

// The program needs a later release of the compiler, which the message names.
class CompilerTooOld : public CompileError {
 public:
  using CompileError::CompileError;
};

// Turns source into what Device::load takes. It needs no device, and is safe to call from many threads.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // Name, version, target and options: everything but the source that decides the output.
  virtual std::string identity() const = 0;
  virtual std::string compile(const Program& program) const = 0;
};

// Throws Error if the compiler is not installed or does not know the architecture.
std::unique_ptr<Compiler> open_compiler(Backend backend, std::string_view arch);

// Binaries on disk, named by the hash of compiler and source, under TILESWEEP_CACHE_DIR or the user's cache
// folder. Many processes may share it. A damaged entry counts as missing.
class CompileCache {
 public:
  explicit CompileCache(std::string compiler_identity);

  std::string key(const Program& program) const;
  bool contains(const std::string& key) const;
  std::optional<std::string> find(const std::string& key) const;
  // The cached binary, or else a new one, which is stored.
  std::string get(const Program& program, const Compiler& compiler) const;

 private:
  std::string identity_;
  std::string folder_;
};

}  // namespace tilesweep
