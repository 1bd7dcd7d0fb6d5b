#include "runtime/selector.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/arithmetic.h"
#include "support/files.h"

namespace tilesweep {
namespace {

namespace fs = std::filesystem;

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
std::vector<fs::path> usual_roots(const DeviceInfo& device) {
  std::vector<fs::path> roots;
  if (const auto shipped = shipped_folder()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(*shipped)) {
      if (entry.is_directory()) roots.push_back(entry.path());
    }
  }
  std::ranges::sort(roots, {}, [&device](const fs::path& root) {
    return std::pair(strcasestr(device.name.c_str(), root.filename().c_str()) == nullptr, root);
  });
  if (const auto own = environment("TILESWEEP_CONFIG_DIR")) {
    if (!fs::is_directory(*own)) throw TableError("TILESWEEP_CONFIG_DIR is {}, which is not a folder", *own);
    roots.insert(roots.begin(), fs::absolute(*own));
  }
  return roots;
}

std::string doubt_about(const TableMeta& meta, const Family& family, const DeviceInfo& device) {
  if (meta.sm_count != 0 && meta.sm_count != device.sm_count) {
    return fmt::format("a fallback: it was tuned on {} SMs, and this device has {}", meta.sm_count,
                       device.sm_count);
  }
  if (!meta.kernel_hash.empty() && meta.kernel_hash != family.hash(device.arch)) {
    return "stale: it was tuned with another version of the kernel";
  }
  return {};
}

}  // namespace

Selector::Selector(const DeviceInfo& device) : Selector(device, usual_roots(device)) {}

Selector::Selector(DeviceInfo device, const std::vector<fs::path>& roots) : device_(std::move(device)) {
  try {
    for (const fs::path& root : roots) trees_.emplace_back(root);
  } catch (const Error& error) {
    throw TableError("{}", error.what());
  }
}

ConfigChoice Selector::select(const Family& family, const Call& call) const {
  const std::vector<const Kernel*> able = family.kernels_for(device_.arch, call);
  for (const ConfigTree& tree : trees_) {
    std::optional<ConfigChoice> selection = from_tree(tree, family, call);
    // A table may name a kernel that cannot take this call's strides or addresses.
    if (selection && std::ranges::find(able, selection->config.kernel) != able.end())
      return std::move(*selection);
  }
  return {.config = from_cost_model(family, call)};
}

std::optional<ConfigChoice> Selector::from_tree(const ConfigTree& tree, const Family& family,
                                                const Call& call) const {
  const std::int64_t m = problem_of(family, call).m;
  std::optional<TableChoice> choice;
  try {
    choice = tree.lookup({.arch = device_.arch,
                          .family = family.name,
                          .b = family.operation.grouped ? call.groups : 0,
                          .m = m,
                          .n = call.n,
                          .k = call.k});
  } catch (const Error& error) {
    throw TableError("in {}: {}", tree.root().string(), error.what());
  }
  if (!choice) return std::nullopt;

  ConfigChoice selection{.file = tree.root() / choice->file, .key = choice->key.text()};
  auto parsed = family.parse(choice->config(), device_.arch);
  if (const auto* objections = std::get_if<std::vector<Objection>>(&parsed)) {
    throw TableError("{}: {}: {} {}", selection.file, selection.key, objections->front().parameter,
                     objections->front().reason);
  }
  selection.config = std::get<Config>(std::move(parsed));
  // A default file as export wrote it knows neither N nor K, and the cost model does. An edited one is
  // obeyed.
  const auto is_as_exported = [&] {
    const Bounds& bounds = choice->table->bounds();
    return selection.config ==
           family.default_config(buckets_of(bounds)[bucket_index(bounds, m)].top(), device_.arch);
  };
  if (!choice->specialised && is_as_exported()) return std::nullopt;
  selection.note = doubt_about(choice->meta(), family, device_);
  // A sister model's table is a good start and earns no warning, but the miss log should still list the call.
  const std::string& model = choice->meta().device_model;
  const bool same_model = model.empty() || model == device_model(device_);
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
  Config config = family.best_estimate(call, device_);
  const std::lock_guard lock(mutex_);
  return estimates_.emplace(key, std::move(config)).first->second;
}

std::int64_t next_step_of_m(std::int64_t m) {
  const auto eighth = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)) / 8);
  return m == 1 ? 1 : round_up(m, std::max<std::int64_t>(eighth, m <= 4 ? 4 : 8));
}

Problem problem_of(const Family& family, const Call& call) {
  return {family.name, call.dtype, ceil_div(call.m, call.groups), call.n, call.k, call.groups, call.bias};
}

}  // namespace tilesweep
