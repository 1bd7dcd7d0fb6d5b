#include <filesystem>
#include <map>

#include "families/hopper/cost_model.h"
#include "support/embedded.h"

namespace tilesweep {

std::span<const EmbeddedFile> cost_model_files();

const hopper::CostCoefficients& hopper::cost_coefficients(std::string_view arch) {
  static const auto by_arch = [] {
    std::map<std::string, CostCoefficients, std::less<>> all;
    for (const auto& [name, text] : cost_model_files())
      all.emplace(std::filesystem::path(name).stem(), CostCoefficients{.file = nlohmann::json::parse(text)});
    return all;
  }();
  const auto found = by_arch.find(arch);
  if (found == by_arch.end()) throw Error("the Hopper cost model has no coefficients for '{}'", arch);
  return found->second;
}

}  // namespace tilesweep
