#include <fmt/ranges.h>

#include <array>
#include <iterator>
#include <sstream>

#include "device/cpu/cpu.h"
#include "support/files.h"
#include "support/folders.h"
#include "support/hash.h"
#include "support/process.h"

namespace tilesweep {
namespace {

constexpr std::array kHostFlags{"-O3",          "-march=native", "-ffp-contract=fast",
                                "-std=gnu++17", "-fPIC",         "-fno-semantic-interposition"};
constexpr std::size_t kMaxLibraryBytes = std::size_t{256} << 20;

std::string macro_string(const std::string& macros, std::string_view name) {
  const std::string start = fmt::format("#define {} \"", name);
  const std::size_t found = macros.find(start);
  if (found == std::string::npos) return "unknown";
  const std::size_t value = found + start.size();
  return macros.substr(value, macros.find('"', value) - value);
}

class HostCompiler final : public Compiler {
 public:
  HostCompiler() {
    // As in make, CXX may be several words: "ccache g++".
    std::istringstream words(environment("CXX").value_or(""));
    command_.assign(std::istream_iterator<std::string>(words), {});
    if (command_.empty()) command_ = {"c++"};
    command_.insert(command_.end(), kHostFlags.begin(), kHostFlags.end());

    // The predefined macros name the compiler's version and every feature that -march=native found.
    const ProcessResult macros = run({"-dM", "-E"}, "");
    if (!macros.status.ok()) {
      throw Error("the C++ compiler {} {}: {}", command_[0], macros.status.text(),
                  macros.errors.substr(0, macros.errors.find('\n')));
    }
    const bool clang = macros.output.find("#define __clang__ ") != std::string::npos;
    identity_ =
        fmt::format("{}{} {} features={}", clang ? "" : "GCC ", macro_string(macros.output, "__VERSION__"),
                    fmt::join(kHostFlags, " "), content_hash(macros.output).substr(0, 12));
  }

  std::string identity() const override { return identity_; }

  std::string compile(const Program& program) const override {
    const TemporaryFolder folder;
    const std::string exports = folder.path() / "exports.map";
    const std::string library = folder.path() / "kernel.so";
    // With only the entry exported, two configs in one process cannot share a template's static variables.
    write_file_atomically(exports, fmt::format("{{ global: {}; local: *; }};", program.entry),
                          Durability::unsynced);
    for (const auto& [name, header] : program.headers)
      write_file_atomically(folder.path() / name, header, Durability::unsynced);
    const ProcessResult result =
        run({"-I" + folder.path().string(), "-pipe", "-pthread", "-shared", "-Wl,-z,defs", "-Xlinker",
             "--version-script=" + exports, "-o", library},
            program.text,
            // A killed compiler leaves its files behind, and `tune` reads its log in English.
            {"TMPDIR=" + folder.path().string(), "LC_ALL=C"});
    if (!result.status.ok()) throw CompileError("{}{} {}", result.errors, command_[0], result.status.text());
    return read_file(library, kMaxLibraryBytes);
  }

 private:
  ProcessResult run(const std::vector<std::string>& options, std::string_view source,
                    std::vector<std::string> variables = {}) const {
    std::vector<std::string> command = command_;
    command.insert(command.end(), options.begin(), options.end());
    command.insert(command.end(), {"-x", "c++", "-"});
    return run_process(command, source, {.environment = std::move(variables)});
  }

  std::vector<std::string> command_;
  std::string identity_;
};

}  // namespace

std::unique_ptr<Compiler> open_host_compiler() { return std::make_unique<HostCompiler>(); }

}  // namespace tilesweep
