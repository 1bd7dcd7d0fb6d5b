#include "runtime/config_ranges.h"

#include <algorithm>

#include "configs/nearest/launch_rules.h"
#include "configs/nearest/nearest_lookup.h"
#include "device/device.h"
#include "problem/text.h"
#include "runtime/selector.h"
#include "support/files.h"

namespace tilesweep {
namespace {

using Json = nlohmann::ordered_json;

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

// The first GPU, if there is one, and then the CPU. Finding them creates no context.
const std::vector<DeviceInfo>& default_devices() {
  static const auto* const devices = [] {
    auto* const found = new std::vector<DeviceInfo>;
    for (const Discovery& discovery : discover_devices()) {
      if (!discovery.devices.empty() && (found->empty() || discovery.backend == Backend::cpu))
        found->push_back(discovery.devices.front());
    }
    if (found->empty() || found->back().backend != Backend::cpu)
      found->push_back({.name = "cpu", .arch = "cpu"});
    return found;
  }();
  return *devices;
}

std::filesystem::path folder_of(const tilesweep_config_query& query) {
  std::string folder = text_or_empty(query.configs);
  if (folder.empty()) folder = environment("TILESWEEP_CONFIG_DIR").value_or("");
  if (folder.empty())
    throw TableError("there are no tables to search: give configs, or set TILESWEEP_CONFIG_DIR");
  if (!std::filesystem::is_directory(folder)) throw TableError("'{}' is not a folder of tables", folder);
  return folder;
}

ProblemKey key_of(const tilesweep_config_query& query, const Family* bundled) {
  if (std::min(query.n, query.k) < 0 || std::max(query.n, query.k) > kMaxExtent)
    throw UsageError("n and k must be from 0 to {}", kMaxExtent);
  std::vector<ProblemKey::Field> fields = ProblemKey::parse(text_or_empty(query.fields)).fields();
  if (bundled == nullptr) {
    fields.push_back({kFieldN, std::to_string(query.n)});
    fields.push_back({kFieldK, std::to_string(query.k)});
    return ProblemKey(std::move(fields));
  }
  std::ranges::move(bundled->operation->fields_of_extents(query.n, query.k), std::back_inserter(fields));
  const KeyFields& known = bundled->operation->fields();
  if (known.has(kFieldGroups) && std::ranges::count(fields, kFieldGroups, &ProblemKey::Field::name) == 0)
    fields.push_back({kFieldGroups, "1"});
  return known.make_key(fields);
}

Json served_range(std::int64_t high, const std::string& key, bool tuned, const nlohmann::json& config) {
  Json parameters = Json::object();
  for (const auto& item : config.items()) {
    if (!item.key().starts_with('_')) parameters[item.key()] = item.value();
  }
  return {{"to", high}, {"key", key}, {"tuned", tuned}, {"config", std::move(parameters)}};
}

Json nearest_answer(const std::filesystem::path& root, const NearestName& name) {
  const std::optional<std::filesystem::path> file = find_nearest_file(root, name, {});
  if (!file) throw TableError("{} has no {}", root.string(), name.text());
  const NearestTable table = open_nearest_table(root / *file, name);
  if (table.entries().empty()) throw TableError("{} has no configs", table.file());
  Json ranges = Json::array();
  for (const NearestTable::Entry& entry : table.entries()) {
    const std::vector<Finding> faults = launch_faults(table, entry);
    if (!faults.empty()) throw TableError("{}", faults.front().text());
    ranges.push_back(served_range(entry.range.high, entry.key, true, table.config(entry)));
  }
  return {{"file", table.file()}, {"ranges", std::move(ranges)}};
}

// Nothing if the tree has no tables of the family for the query's architecture.
std::optional<Json> bucket_answer(const ConfigTree& tree, TableQuery query, Library library,
                                  const Family* bundled) {
  Json answer;
  for (query.m = 1;;) {
    const std::optional<TableChoice> choice = tree.lookup(query);
    if (!choice) return std::nullopt;
    const Table& table = *choice->table;
    check_table_is_for(library, table, choice->set);
    if (bundled != nullptr) parse_chosen_config(*bundled, *choice, query.arch);

    std::int64_t high = std::ranges::find_if(table.spans(), [&](const Span& span) {
                          return span.range.holds(query.m);
                        })->range.high;
    for (const Bucket& estimate : table.meta().estimated) {
      if (estimate.high >= query.m)
        high = std::min(high, estimate.low > query.m ? estimate.low - 1 : estimate.high);
    }
    // As `lookup` has it: the library does not call its own kernels' estimates tuned.
    const bool tuned = choice->tuned && !(bundled != nullptr && choice->estimated);
    answer["file"] = table.file();
    answer["ranges"].push_back(served_range(high, choice->key.text(), tuned, choice->config()));
    if (high == kUnbounded) return answer;
    query.m = high + 1;
  }
}

Json tree_answer(const std::filesystem::path& root, const FamilyName& family, const ProblemKey& key,
                 const Family* bundled, const std::string& given_arch) {
  std::vector<std::string> archs{given_arch.empty() ? default_devices().front().arch : given_arch};
  // A user's kernel may be for the CPU, on a host that has a GPU.
  if (given_arch.empty() && bundled == nullptr && archs.front() != "cpu") archs.emplace_back("cpu");
  const ConfigTree tree(tree_root(root),
                        family.library == Library::aiter ? OnFault::proceed : OnFault::refuse);
  for (const std::string& arch : archs) {
    const TableQuery query = TableQuery::of({family.bare, 1, key}, arch).as_asked_by(family.library);
    if (std::optional<Json> answer = bucket_answer(tree, query, family.library, bundled))
      return std::move(*answer);
  }
  const std::string arch = arch_in_names(family.library, archs.front());
  throw TableError(
      "{} has no table of {} for {}, such as {}: run tune and export-configs, or give another arch",
      root.string(), family.bare, archs.front(), TableSet{Layout::flat, arch, {}, family.bare}.file());
}

}  // namespace

std::string config_ranges(const tilesweep_config_query* query) {
  if (query == nullptr || query->size < sizeof *query)
    throw UsageError("the query is null, or its size is not set");
  const std::string name = text_or_empty(query->family);
  const FamilyName family = FamilyName::parse(name);
  if (!is_family_name(family.bare)) throw UsageError("{} is not a family's name", excerpt(name));
  const Family* const bundled = family.library == Library::tilesweep ? find_family(family.bare) : nullptr;
  const ProblemKey key = key_of(*query, bundled);
  std::optional<NearestName> nearest;
  if (takes_nearest_m(family.library)) {
    const std::string device = text_or_empty(query->device_name);
    nearest = NearestName::of(family, key, device.empty() ? default_devices().front().name : device);
  }
  const std::filesystem::path root = folder_of(*query);
  try {
    const Json answer = nearest ? nearest_answer(root, *nearest)
                                : tree_answer(root, family, key, bundled, text_or_empty(query->arch));
    return answer.dump(-1, ' ', false, Json::error_handler_t::replace);
  } catch (const Error& error) {
    throw TableError("{}", error.what());
  }
}

}  // namespace tilesweep
