#include <fmt/ranges.h>

#include "cli/db_options.h"

#include "problem/extents.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep::cli {

void add_database_option(CLI::App& command, std::string& path, const std::string& help) {
  path = "tilesweep.db";
  command.add_option("--db", path, help)->type_name("FILE")->capture_default_str();
}

void ReadOptions::add_to(CLI::App& command) {
  add_database_option(command, database);
  command
      .add_option("--device", device, "Only this device: its name, model or architecture, or a part of one")
      ->type_name("NAME");
  command.add_option("--family", family, "Only this family")->type_name("F");
  command.add_option("--shape", shape, "Only this shape")->type_name("MxNxK");
}

Selection ReadOptions::selection(const Database& source) const {
  Selection chosen;
  if (!shape.empty()) {
    const auto extents = parse_extents(shape, "MNK");
    chosen = {.m = extents[0], .n = extents[1], .k = extents[2]};
  }
  if (!device.empty()) chosen.model = device_model(choose_device(source.devices(), device));
  if (family.empty()) return chosen;
  const std::vector<std::string> families = source.families();
  for (const std::string& name : families) {
    if (chosen.family != family && lower_case(name) == lower_case(family)) chosen.family = name;
  }
  if (chosen.family.empty()) {
    throw UsageError("the database has no family {}; it has [{}]", excerpt(family),
                     fmt::join(families, ", "));
  }
  return chosen;
}

void mention_stale(const Database& source, const Selection& selection) {
  Selection stale = selection;
  stale.stale = true;
  stale.detail = Detail::verdict;
  std::int64_t count = 0;
  source.for_each(stale, [&](const Provenance&, const ProblemResults&) { ++count; });
  if (count > 0)
    fmt::print(stderr, "Stale searches left out: {}. `tilesweep db summary` lists their runs.\n", count);
}

}  // namespace tilesweep::cli
