#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "cli/command.h"
#include "cli/help.h"
#include "support/error.h"

namespace {

constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

int exit_with(int status, const char* message) {
  std::fprintf(stderr, "tilesweep: %s\n", message);
  return status;
}

int run_program(int argc, char** argv) {
  CLI::App program("Finds the fastest correct config of a GPU matrix kernel for each shape.", "tilesweep");
  program.set_version_flag("--version", TILESWEEP_VERSION);
  program.require_subcommand(0, 1);
  for (const auto define : tilesweep::cli::Command::all()) define(program);
  tilesweep::cli::add_examples(program);
  try {
    program.parse(argc, argv);
  } catch (const CLI::RuntimeError& failure) {
    return failure.get_exit_code();
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    return exit_with(kExitUsage, tilesweep::cli::misspelling(program).value_or(error.what()).c_str());
  }
  if (program.get_subcommands().empty()) return exit_with(kExitUsage, "name a command; --help lists them");
  if (std::fflush(stdout) != 0) return exit_with(kExitFailed, "cannot write to standard output");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past a file size limit then fails, as on a full disk.
  try {
    return run_program(argc, argv);
  } catch (const tilesweep::UsageError& error) {
    return exit_with(kExitUsage, error.what());
  } catch (const std::exception& error) {
    return exit_with(kExitFailed, error.what());
  }
}
