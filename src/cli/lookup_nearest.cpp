#include "cli/lookup_nearest.h"

#include <fmt/format.h>

#include "configs/explain.h"
#include "configs/nearest/launch_rules.h"
#include "configs/nearest/nearest_lookup.h"
#include "support/error.h"
#include "sweep/device_choice.h"

namespace tilesweep::cli {
namespace {

NearestName name_asked_for(const LookupOptions& options) {
  const TableQuery& query = options.query;
  std::vector<ProblemKey::Field> fields(options.set.size());
  std::ranges::transform(options.set, fields.begin(), ProblemKey::Field::parse);
  if (query.n != 0) fields.push_back({kFieldN, std::to_string(query.n)});
  if (query.k != 0) fields.push_back({kFieldK, std::to_string(query.k)});
  if (!options.dtype.empty()) fields.push_back({kFieldDType, options.dtype});
  const std::string device = options.device_name.empty()
                                 ? choose_devices(discover_devices(), options.device).front().name
                                 : options.device_name;
  return NearestName::of(FamilyName::parse(query.family), ProblemKey(std::move(fields)), device);
}

// The table, and how to name it.
std::pair<NearestTable, std::string> table_asked_for(const LookupOptions& options) {
  const std::filesystem::path path = options.configs;
  if (path.empty()) throw UsageError("give --configs, the folder that the library reads");
  if (!std::filesystem::is_directory(path)) {
    const std::optional<NearestName> name = NearestName::parse(std::filesystem::absolute(path));
    if (!name) throw UsageError("--configs must name a folder, or one of vLLM's or SGLang's files");
    return {open_nearest_table(path, *name), path.filename()};
  }
  const NearestName name = name_asked_for(options);
  const std::optional<std::filesystem::path> file = find_nearest_file(path, name, options.triton_version);
  if (!file) {
    throw Error("{} has no {}, so {} would not use that folder{}", options.configs, name.text(),
                library_title(name.library),
                options.device_name.empty() ? "; --device-name asks about another GPU" : "");
  }
  return {open_nearest_table(path / *file, name), *file};
}

}  // namespace

void print_nearest_choice(const LookupOptions& options) {
  const auto [table, file] = table_asked_for(options);
  const NearestTable::Entry* const entry = table.serving(options.query.m);
  if (entry == nullptr) throw Error("{} has no configs, so the library uses its default", table.file());
  for (const std::vector<Finding>& findings : {table.faults(), launch_faults(table, *entry)}) {
    for (const Finding& finding : findings) fmt::print(stderr, "tilesweep: warning: {}\n", finding.text());
  }
  if (options.json) {
    const nlohmann::ordered_json answer{{"file", file},
                                        {"key", entry->key},
                                        {"tuned", true},
                                        {"estimated", entry->m != options.query.m},
                                        {"config", table.config(*entry)}};
    return fmt::print("{}\n", answer.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  fmt::print("{}{}{}{}", explanation_line("file", file), explanation_line("key", entry->key),
             explanation_line("", fmt::format("the nearest to M = {}; it serves {}", options.query.m,
                                              entry->range.text())),
             explain_config(table.config(*entry)));
}

}  // namespace tilesweep::cli
