#include "families/kernel.h"

namespace tilesweep {

std::optional<std::string> Kernel::compile_id(const Values& values, const Call& call) const {
  const std::optional<Program> source = program(values, call);
  return source ? std::optional(source->hash()) : std::nullopt;
}

std::string parameter_macros(const std::vector<Parameter>& parameters, const Values& values) {
  std::string macros;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    macros += fmt::format("#define {} {}\n", parameters[i].name, values.at(i));
  }
  return macros;
}

}  // namespace tilesweep
