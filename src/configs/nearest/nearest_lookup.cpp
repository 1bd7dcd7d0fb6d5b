#include "configs/nearest/nearest_lookup.h"

#include <algorithm>
#include <functional>

#include "configs/names.h"
#include "support/error.h"

namespace tilesweep {
namespace {

std::vector<std::filesystem::path> folders_in_order(const std::filesystem::path& root,
                                                    const NearestName& name,
                                                    const std::string& triton_version) {
  namespace fs = std::filesystem;
  if (name.library == Library::vllm) return {fs::path()};
  const fs::path configs = is_present(root / "configs") ? "configs" : "";
  if (!name.is_moe()) return {configs};
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(root / configs, error), end; entry != end; entry.increment(error)) {
    const fs::path last = entry->path().filename();
    if (!triton_version_of(last.string()).empty()) folders.push_back(configs / last);
  }
  if (folders.empty() && configs.empty()) return {configs};
  const std::string wanted = triton_version.empty() ? "" : triton_folder(triton_version);
  std::ranges::sort(folders, std::greater(), [&](const fs::path& folder) {
    return std::pair(folder.filename() == wanted, triton_version_of(folder.filename().string()));
  });
  return folders;
}

}  // namespace

std::filesystem::path nearest_place(const NearestName& name, const std::string& triton_version) {
  if (name.library == Library::vllm) return name.text();
  const std::filesystem::path configs = "configs";
  return (name.is_moe() ? configs / triton_folder(triton_version) : configs) / name.text();
}

std::optional<std::filesystem::path> find_nearest_file(const std::filesystem::path& root, NearestName name,
                                                       const std::string& triton_version) {
  const std::vector<std::filesystem::path> folders = folders_in_order(root, name, triton_version);
  for (const bool down : {name.down, name.down && name.library != Library::sglang}) {
    name.down = down;
    for (const std::filesystem::path& folder : folders) {
      if (is_present(root / folder / name.text())) return folder / name.text();
    }
  }
  return std::nullopt;
}

NearestTable open_nearest_table(const std::filesystem::path& path, const NearestName& name) {
  NearestTable table(path.string(), name, read_document(path));
  for (const Finding& fault : table.faults()) {
    if (fault.rule != "duplicate-key") throw UsageError("{}", fault.text());
  }
  return table;
}

}  // namespace tilesweep
