#include "runtime/fallback.h"

#include <algorithm>

namespace tilesweep {
namespace {

// The vendor's comes first, since it chooses for the shape. The defaults for more rows are plainer: they have
// tiles enough without splitting K.
std::vector<Config> default_configs(const Family& family, const Call& call, std::string_view arch) {
  std::vector<const SearchSpace*> kernels = family.spaces_for(arch, call);
  std::erase_if(kernels, [](const SearchSpace* kernel) { return !kernel->is_installed(); });
  std::ranges::stable_partition(kernels,
                                [](const SearchSpace* kernel) { return kernel->origin() == Origin::vendor; });
  const std::vector<Bucket> buckets = buckets_of(standard_bounds());
  std::vector<Config> configs;
  for (const SearchSpace* kernel : kernels) {
    const std::size_t own = bucket_index(standard_bounds(), family.problem_for(call).m);
    for (std::size_t i = own; i < buckets.size(); ++i)
      configs.push_back({kernel, kernel->default_values(buckets[i].top(), arch)});
  }
  return configs;
}

}  // namespace

ConfigChoice compilable_choice(ConfigChoice choice, const Family& family, const Call& call,
                               std::string_view arch, const std::function<void(const Program&)>& compile) {
  const auto build = [&](const Config& config) {
    if (const std::optional<Program> program = config.program(call)) compile(*program);
  };
  try {
    build(choice.config);
    return choice;
  } catch (const CompilerTooOld& complaint) {
    for (Config& config : default_configs(family, call, arch)) {
      try {
        build(config);
        return {.config = std::move(config),
                .note = fmt::format("a slower default runs, since {}", complaint.what())};
      } catch (const CompilerTooOld&) {
        continue;
      }
    }
    throw;
  }
}

}  // namespace tilesweep
