#include "sweep/workers/serve.h"

#include "cli/command.h"
#include "families/manifest/manifest.h"

namespace tilesweep::cli {
namespace {

// `tune` starts it. An empty group keeps it out of the help.
const Command worker_command([](CLI::App& program) {
  CLI::App* command = program.add_subcommand(kWorkerCommand)->group("");
  const CLI::Option* manifest = command->add_option(kWorkerKernelOption);
  command->callback([manifest] {
    serve_requests([manifest] {
      return manifest->count() > 0 ? manifest_provider(load_manifest(manifest->as<std::string>()))
                                   : bundled_provider();
    });
  });
});

}  // namespace
}  // namespace tilesweep::cli
