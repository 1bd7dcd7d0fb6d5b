#include <fmt/format.h>

#include <memory>

#include "cli/command.h"
#include "configs/validate/formats.h"
#include "export/kernel_rules.h"

namespace tilesweep::cli {
namespace {

struct ValidateOptions {
  std::vector<std::string> paths;
  std::string format = "text";
  bool strict = false;
};

void run_validate(const ValidateOptions& options) {
  const Validation validation =
      validate_tables({options.paths.begin(), options.paths.end()}, check_bundled_kernels);
  auto* render = validation_text;
  if (options.format == "json") render = validation_json;
  if (options.format == "github") render = validation_annotations;
  fmt::print("{}", render(validation));
  if (options.strict ? !validation.findings.empty() : validation.count(Severity::error) > 0) {
    throw CLI::RuntimeError(1);
  }
}

const Command kValidateCommand([](CLI::App& program) {
  const auto options = std::make_shared<ValidateOptions>();
  CLI::App& command =
      *program.add_subcommand("validate-config-schema", "Check tables: ours, AITER's, vLLM's or SGLang's");
  command.add_option("PATH", options->paths, "Tables, or folders to search for them")->required();
  command.add_option("--format", options->format, "How to print the findings (default: text)")
      ->check(CLI::IsMember({"text", "json", "github"}));
  command.add_flag("--strict", options->strict, "Fail on warnings too");
  command.callback([options] { run_validate(*options); });
});

}  // namespace
}  // namespace tilesweep::cli
