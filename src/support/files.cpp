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
  const std::string draft = fmt::format("{}.{:08x}{:08x}.tmp", path.string(), random(), random());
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

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace tilesweep
