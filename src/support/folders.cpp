#include "support/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"

namespace tilesweep {
namespace {

namespace fs = std::filesystem;

// Waits for the lock, and returns whether `path` still names what was locked. Its last holder may have
// removed it.
bool lock_current(const Descriptor& opened, const fs::path& path) {
  TEMP_FAILURE_RETRY(flock(opened.get(), LOCK_EX));
  struct stat held {};
  struct stat named {};
  return fstat(opened.get(), &held) == 0 && lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

Descriptor open_folder(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

// It stands for the host and the user, since a lock on a folder does not reach other hosts.
std::string temporary_prefix() {
  utsname host{};
  uname(&host);
  return fmt::format("tilesweep-{:.12}-", content_hash(fmt::format("{} {}", host.nodename, geteuid())));
}

void remove_abandoned(const fs::path& parent, const std::string& prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(prefix)) continue;
    const Descriptor folder = open_folder(entry->path());
    struct stat status {};
    if (fstat(folder.get(), &status) == 0 && status.st_uid == geteuid() &&
        flock(folder.get(), LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(entry->path(), error);
    }
  }
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  const fs::path parent = environment("TMPDIR").value_or("/tmp");
  const std::string prefix = temporary_prefix();
  remove_abandoned(parent, prefix);
  // Until it is locked, another process can take it for abandoned.
  do {
    std::string name = parent / (prefix + "XXXXXX");
    if (mkdtemp(name.data()) == nullptr)
      throw Error("cannot create a folder in {}: {}", parent.string(), std::strerror(errno));
    path_ = name;
    in_use_ = open_folder(path_);
    if (in_use_.get() < 0 && errno != ENOENT) throw Error("cannot open {}: {}", name, std::strerror(errno));
  } while (!lock_current(in_use_, path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

// It locks a file, because on NFS only a lock on a writable file reaches other hosts.
FolderLock::FolderLock(const fs::path& folder) : file_(folder / ".tilesweep.lock") {
  std::error_code error;
  for (fs::path part = fs::absolute(folder); !fs::exists(part, error); part = part.parent_path())
    created_.push_back(part);
  do {
    fs::create_directories(folder, error);
    if (error) throw Error("cannot create {}: {}", folder.string(), error.message());
    held_ = Descriptor(open(file_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (held_.get() < 0 && (errno != ENOENT || fs::exists(folder, error)))
      throw Error("cannot write {}: {}", file_.string(), std::strerror(errno));
    fchmod(held_.get(), 0666);  // Users may share the folder.
  } while (!lock_current(held_, file_));
}

FolderLock::~FolderLock() {
  unlink(file_.c_str());
  for (const fs::path& folder : created_) rmdir(folder.c_str());
}

}  // namespace tilesweep
