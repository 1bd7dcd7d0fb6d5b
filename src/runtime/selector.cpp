#include "runtime/selector.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "support/arithmetic.h"
#include "support/files.h"

namespace tilesweep {
namespace {

namespace fs = std::filesystem;

std::atomic<std::uint64_t> generation = 0;
std::mutex chosen_mutex;

// The folders of use_tables, latest first. They are never freed, since threads may call during exit.
std::vector<fs::path>& chosen_roots() {
  static auto* const roots = new std::vector<fs::path>;
  return *roots;
}

// share/tilesweep/configs beside the library or program, or up to two folders above it.
std::optional<fs::path> shipped_folder() {
  Dl_info self{};
  std::error_code error;
  dladdr(reinterpret_cast<const void*>(&shipped_folder), &self);
  const bool is_library = self.dli_fname != nullptr && std::strstr(self.dli_fname, ".so") != nullptr;
  fs::path folder = fs::canonical(is_library ? self.dli_fname : "/proc/self/exe", error);
  for (int up = 0; up < 3; ++up) {
    folder = folder.parent_path();
    if (fs::path configs = folder / "share/tilesweep/configs"; fs::is_directory(configs, error))
      return configs;
  }
  return std::nullopt;
}

// Each shipped tree is named after the GPU that it was tuned on. This device's comes first.
std::vector<fs::path> shipped_roots(const DeviceInfo& device) {
  std::vector<fs::path> roots;
  if (const auto shipped = shipped_folder()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(*shipped)) {
      if (entry.is_directory()) roots.push_back(entry.path());
    }
  }
  std::ranges::sort(roots, {}, [&device](const fs::path& root) {
    return std::pair(strcasestr(device.name.c_str(), root.filename().c_str()) == nullptr, root);
  });
  return roots;
}

std::vector<fs::path> users_roots() {
  std::unique_lock lock(chosen_mutex);
  std::vector<fs::path> roots = chosen_roots();
  lock.unlock();
  if (const auto own = environment("TILESWEEP_CONFIG_DIR")) {
    if (!fs::is_directory(*own)) throw TableError("TILESWEEP_CONFIG_DIR is {}, which is not a folder", *own);
    roots.push_back(fs::absolute(*own));
  }
  return roots;
}

void open_tree(std::deque<ConfigTree>& trees, const fs::path& folder) {
  try {
    trees.emplace_back(tree_root(folder));
  } catch (const Error& error) {
    throw TableError("{}", error.what());
  }
}

std::string caveat_about(const TableMeta& meta, const SearchSpace& kernel, const DeviceInfo& device) {
  if (meta.sm_count != 0 && meta.sm_count != device.sm_count) {
    return fmt::format("a fallback: it was tuned on {} SMs, and this device has {}", meta.sm_count,
                       device.sm_count);
  }
  if (!meta.kernel_hash.empty() && !is_current(kernel, meta.kernel_hash)) {
    return "stale: it was tuned with another version of the kernel";
  }
  return {};
}

std::string passing(const ConfigChoice& choice, std::string_view reason) {
  return fmt::format("{} of {}: {}", choice.key, choice.file, reason);
}

}  // namespace

nlohmann::json explanation(const Family& family, const ConfigChoice& choice) {
  return {{"family", family.name}, {"file", choice.file}, {"key", choice.key},
          {"tuned", choice.tuned}, {"note", choice.note}, {"config", choice.config.to_json()}};
}

void use_tables(const fs::path& folder) {
  if (!fs::is_directory(folder)) throw UsageError("'{}' is not a folder", folder.string());
  const fs::path root = fs::canonical(folder);
  const std::lock_guard lock(chosen_mutex);
  std::erase(chosen_roots(), root);
  chosen_roots().insert(chosen_roots().begin(), root);
  ++generation;
}

std::uint64_t tables_generation() { return generation; }

void check_table_is_for(Library library, const Table& table, const TableSet& set) {
  // Only a name that both have leaves any doubt about a table that says nothing of itself.
  const bool aiters = table.meta().library == Library::aiter ||
                      (find_family(set.family) != nullptr && !is_own_table(table, set));
  if (library == Library::aiter ? !table.written_by_tilesweep() : !aiters) return;
  throw TableError(
      "{} is for another library's kernels, not {}'s; keep each library's tables in a tree of its own",
      table.file(), library_title(library));
}

Config parse_chosen_config(const Family& family, const TableChoice& choice, std::string_view arch) {
  auto parsed = family.parse(choice.config(), arch);
  if (const auto* errors = std::get_if<std::vector<ConfigError>>(&parsed)) {
    throw TableError("{}: {}: {} {}", choice.table->file(), choice.key.text(), errors->front().parameter,
                     errors->front().reason);
  }
  return std::get<Config>(std::move(parsed));
}

Selector::Selector(const DeviceInfo& device) : Selector(device, users_roots()) {
  for (const ConfigTree& tree : trees_) {
    const auto has_tables = [&](const Family& family) {
      return find_table_set(tree.root(), device.arch, family.name, {}).has_value();
    };
    if (std::ranges::any_of(bundled_families(), has_tables)) continue;
    warnings_.push_back(fmt::format("found no table for {} in {}: it has no default file, such as {}",
                                    device.arch, tree.root().string(),
                                    TableSet{Layout::flat, device.arch, {}, default_family().name}.file()));
  }
  for (const fs::path& root : shipped_roots(device)) open_tree(trees_, root);
}

Selector::Selector(DeviceInfo device, const std::vector<fs::path>& roots) : device_(std::move(device)) {
  for (const fs::path& root : roots) open_tree(trees_, root);
}

ConfigChoice Selector::select(const Family& family, const Call& call) const {
  std::vector<std::string> passed_over;
  ConfigChoice choice = best_source(family, call, passed_over);
  choice.passed_over = std::move(passed_over);
  return choice;
}

ConfigChoice Selector::best_source(const Family& family, const Call& call,
                                   std::vector<std::string>& passed_over) const {
  const std::vector<const SearchSpace*> able = family.spaces_for(device_.arch, call);
  std::optional<ConfigChoice> estimate;
  for (const ConfigTree& tree : trees_) {
    std::optional<ConfigChoice> selection = from_tree(tree, family, call, passed_over);
    if (!selection) continue;
    // A table may name a kernel that cannot take this call's strides or addresses, or a missing library. A
    // device with no ID is only described, and this host says nothing about its libraries.
    const SearchSpace* const kernel = selection->config.space;
    if (std::ranges::count(able, kernel) == 0) {
      passed_over.push_back(
          passing(*selection, fmt::format("the {} kernel cannot take this call", kernel->name())));
    } else if (!device_.id.empty() && !kernel->is_installed()) {
      passed_over.push_back(passing(*selection, fmt::format("{} is not installed", kernel->name())));
    } else if (!estimate) {
      if (!selection->estimated) return std::move(*selection);
      estimate = std::move(selection);
    } else if (selection->tuned) {
      // A measurement in a later tree beats an estimate, unless the user has edited that.
      if (estimate->config != from_cost_model(family, call)) break;
      passed_over.push_back(passing(*estimate, "it is an estimate, and a later table has a measurement"));
      return std::move(*selection);
    }
  }
  return estimate ? std::move(*estimate) : ConfigChoice{.config = from_cost_model(family, call)};
}

std::set<std::int64_t> Selector::distinct_sizes(const Family& family, const Call& call) const {
  std::set<std::int64_t> sizes{call.m};
  for (std::int64_t m = 1; m < call.m; m = next_step_of_m(m + 1)) sizes.insert(m);
  for (const ConfigTree& tree : trees_) {
    const std::optional<TableChoice> choice = look_up(tree, family, call);
    if (!choice) continue;
    for (const std::int64_t bound : choice->table->bounds()) {
      for (const std::int64_t m : {bound - 1, bound}) {
        if (m > 0 && m <= call.m / call.rows_per_m()) sizes.insert(m * call.rows_per_m());
      }
    }
  }
  return sizes;
}

std::optional<TableChoice> Selector::look_up(const ConfigTree& tree, const Family& family,
                                             const Call& call) const {
  try {
    return tree.lookup(TableQuery::of(family.problem_for(call), device_.arch));
  } catch (const Error& error) {
    throw TableError("in {}: {}", tree.root().string(), error.what());
  }
}

std::optional<ConfigChoice> Selector::from_tree(const ConfigTree& tree, const Family& family,
                                                const Call& call,
                                                std::vector<std::string>& passed_over) const {
  const std::optional<TableChoice> choice = look_up(tree, family, call);
  if (!choice) return std::nullopt;

  ConfigChoice selection{.file = tree.root() / choice->file, .key = choice->key.text(), .table = choice};
  check_table_is_for(Library::tilesweep, *choice->table, choice->set);
  selection.config = parse_chosen_config(family, *choice, device_.arch);
  // A default file as export wrote it knows neither N nor K, and the cost model does. An edited one is
  // obeyed.
  const auto is_as_exported = [&] {
    const Bounds& bounds = choice->table->bounds();
    const Bucket bucket = buckets_of(bounds)[bucket_index(bounds, family.problem_for(call).m)];
    return selection.config.values == selection.config.space->default_values(bucket.top(), device_.arch);
  };
  if (!choice->specialised && is_as_exported()) {
    // Every tree has such a file, and one line about them is enough.
    if (passed_over.empty())
      passed_over.push_back(passing(selection, "a default that nobody has edited knows neither N nor K"));
    return std::nullopt;
  }
  selection.note = caveat_about(choice->meta(), *selection.config.space, device_);
  // A table from another model with as many SMs gets no warning, but the miss log should still list the call.
  const std::string& model = choice->meta().device_model;
  const bool same_model = model.empty() || model == device_model(device_);
  selection.estimated = choice->estimated;
  selection.tuned = choice->tuned && !choice->estimated && selection.note.empty() && same_model;
  return selection;
}

Config Selector::from_cost_model(const Family& family, Call call) const {
  call.m = std::min(next_step_of_m(call.m), kMaxExtent);
  const std::pair key(&family, call);
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = estimates_.find(key); known != estimates_.end()) return known->second;
  }
  Config config = family.untuned_config(call, device_);
  if (!device_.id.empty() && !config.space->is_installed()) config = family.best_estimate(call, device_);
  const std::lock_guard lock(mutex_);
  return estimates_.emplace(key, std::move(config)).first->second;
}

}  // namespace tilesweep
