#include "support/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <random>

#include "support/error.h"

namespace tilesweep {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

// A draft's name is the file's, a dot, this many hexadecimal digits and kDraftEnding.
constexpr std::size_t kDraftDigits = 16;
constexpr std::string_view kDraftEnding = ".tmp";

// The name of the file that this is a draft of, or empty.
std::string drafted_name(const std::filesystem::path& path) {
  const std::string digits = path.stem().extension();
  const bool is_draft = path.extension() == kDraftEnding && digits.size() == 1 + kDraftDigits &&
                        digits.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
  return is_draft ? path.stem().stem().string() : std::string();
}

void remove_drafts(const std::filesystem::path& folder, const std::string& only_of) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = drafted_name(entry->path());
    if (!name.empty() && (only_of.empty() || name == only_of)) unlink(entry->path().c_str());
  }
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  const OpenFile file(std::fopen(path.c_str(), "rbe"));
  std::string bytes;
  std::array<char, 65536> block;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (bytes.size() > max_bytes) {
      throw UsageError("{} is larger than the limit of {} bytes", path.string(), max_bytes);
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw UsageError("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return bytes;
}

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes, Durability durability) {
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) throw Error("cannot create {}: {}", path.parent_path().string(), error.message());

  // Process IDs repeat between hosts that share a file system, so the name is random.
  std::random_device random;
  const std::string draft = fmt::format("{}.{:08x}{:08x}{}", path.string(), random(), random(), kDraftEnding);
  const OpenFile file(std::fopen(draft.c_str(), "wbxe"));
  const bool published = file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                         std::fflush(file.get()) == 0 &&
                         (durability == Durability::unsynced || fsync(fileno(file.get())) == 0) &&
                         std::rename(draft.c_str(), path.c_str()) == 0;
  if (published) return;
  const int cause = errno;
  std::filesystem::remove(draft, error);
  throw Error("cannot write {}: {}", path.string(), std::strerror(cause));
}

void remove_drafts_of(const std::filesystem::path& path) {
  remove_drafts(path.has_parent_path() ? path.parent_path() : ".", path.filename());
}

void remove_drafts_in(const std::filesystem::path& folder) { remove_drafts(folder, {}); }

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace tilesweep
