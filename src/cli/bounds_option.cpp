#include "cli/bounds_option.h"

#include "configs/bounds.h"
#include "support/error.h"

namespace tilesweep::cli {

void add_bounds_option(CLI::App& command, Bounds& bounds, const std::string& help) {
  const auto read = [&bounds](const std::vector<std::string>& words) {
    if (words.size() == 1 && CLI::detail::to_lower(words.front()) == "standard") {
      bounds = standard_bounds();
      return;
    }
    const bool numbers = std::ranges::all_of(words, [&](const std::string& word) {
      return CLI::detail::lexical_cast(word, bounds.emplace_back());
    });
    if (!numbers || !valid_bounds(bounds))
      throw UsageError("--bounds must be {}, or 'standard'", kBoundsRule);
  };
  command.add_option_function<std::vector<std::string>>("--bounds", read, help)
      ->type_name("LIST")
      ->delimiter(',');
}

}  // namespace tilesweep::cli
