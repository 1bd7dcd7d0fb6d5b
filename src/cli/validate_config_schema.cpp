#include <fmt/format.h>

#include <memory>

#include "cli/command.h"
#include "cli/kernel_option.h"
#include "configs/validate/formats.h"
#include "export/kernel_rules.h"

namespace tilesweep::cli {
namespace {

struct ValidateOptions {
  std::vector<std::string> paths;
  std::string format = "text";
  bool strict = false;
  KernelOptions kernel;
};

Validation validate_for_kernel(const std::vector<std::filesystem::path>& paths, const UserKernel& kernel) {
  // The rules of vLLM's and SGLang's kernels apply to their files anyway.
  bool found = takes_nearest_m(FamilyName::parse(kernel.family.name).library);
  Validation validation = validate_tables(paths, [&](const Table& table, const TableName& name) {
    const auto findings = check_user_kernel(kernel, table, name);
    found = found || findings;
    return findings ? findings : check_bundled_kernels(table, name);
  });
  if (!found) {
    validation.findings.push_back({.file = paths.front(),
                                   .rule = "no-tables",
                                   .message = "found no table of " + kernel.family.name,
                                   .remedy = "tune and export it, or leave out --kernel"});
  }
  return validation;
}

void run_validate(const ValidateOptions& options) {
  const std::vector<std::filesystem::path> paths(options.paths.begin(), options.paths.end());
  const Validation validation = options.kernel.kernel
                                    ? validate_for_kernel(paths, load_user_kernel(options.kernel))
                                    : validate_tables(paths, check_bundled_kernels);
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
  add_kernel_options(command, options->kernel, "Also check the configs of your own kernel against it");
  command.add_flag("--strict", options->strict, "Fail on warnings too");
  command.callback([options] { run_validate(*options); });
});

}  // namespace
}  // namespace tilesweep::cli
