// Folders that several processes use, any of which may be killed.
#pragma once

#include <filesystem>
#include <vector>

#include "support/process.h"

namespace tilesweep {

// A private folder under TMPDIR, which is removed with this object. Making one also removes those that this
// user's killed processes left on this host.
class TemporaryFolder {
 public:
  // Throws Error if it cannot be made.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Descriptor in_use_;  // Its lock lasts as long as the process, however that ends.
};

// Makes the processes that change a folder take turns. The folder is created if need be, and then removed
// again if it stays empty.
class FolderLock {
 public:
  // Waits for its turn. Throws Error if the folder cannot be written.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  std::filesystem::path file_;
  std::vector<std::filesystem::path> created_;  // The innermost first.
  Descriptor held_;
};

}  // namespace tilesweep
