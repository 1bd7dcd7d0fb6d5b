#include <filesystem>

#include "device/compiler.h"
#include "support/files.h"
#include "support/hash.h"

namespace tilesweep {
namespace {

// An entry is the hash of a binary followed by the binary.
constexpr std::size_t kChecksumBytes = 32;
constexpr std::size_t kMaxEntryBytes = std::size_t{256} << 20;

// Empty if the user has none, and then nothing is cached.
std::string cache_folder() {
  if (auto folder = environment("TILESWEEP_CACHE_DIR")) return *folder;
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder + "/tilesweep";
  if (const auto home = environment("HOME")) return *home + "/.cache/tilesweep";
  return {};
}

std::filesystem::path entry_path(const std::filesystem::path& folder, const std::string& key) {
  return folder / key.substr(0, 2) / key;
}

}  // namespace

std::string Program::hash(std::string_view prefix) const {
  std::string all = fmt::format("{}\n{}\n{}", prefix, entry, text);
  for (const auto& [name, header] : headers) all += fmt::format("\n{} {}\n{}", name, header.size(), header);
  return content_hash(all);
}

CompileCache::CompileCache(std::string compiler_identity)
    : identity_(std::move(compiler_identity)), folder_(cache_folder()) {}

std::string CompileCache::key(const Program& program) const { return program.hash(identity_); }

bool CompileCache::contains(const std::string& key) const { return find(key).has_value(); }

std::optional<std::string> CompileCache::find(const std::string& key) const {
  const std::filesystem::path path = entry_path(folder_, key);
  std::error_code ignored;
  if (folder_.empty() || !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  try {
    const std::string entry = read_file(path, kMaxEntryBytes);
    std::string binary = entry.substr(std::min(entry.size(), kChecksumBytes));
    if (!entry.starts_with(content_hash(binary))) return std::nullopt;
    return binary;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string CompileCache::get(const Program& program, const Compiler& compiler) const {
  const std::string name = key(program);
  if (auto cached = find(name)) return std::move(*cached);
  std::string binary = compiler.compile(program);
  if (folder_.empty()) return binary;
  try {
    write_file_atomically(entry_path(folder_, name), content_hash(binary) + binary, Durability::unsynced);
    remove_drafts_of(entry_path(folder_, name));
  } catch (const Error&) {
    // A full or read-only cache only costs time.
  }
  return binary;
}

}  // namespace tilesweep
