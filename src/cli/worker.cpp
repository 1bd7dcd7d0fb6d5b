#include "sweep/workers/worker.h"

#include "cli/command.h"

namespace tilesweep::cli {
namespace {

// `tune` starts it. An empty group keeps it out of the help.
const Command worker_command([](CLI::App& program) {
  program.add_subcommand(kWorkerCommand)->group("")->callback(serve_requests);
});

}  // namespace
}  // namespace tilesweep::cli
