#include "support/folders.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {

TEST_CASE("a temporary folder outlives its killed process only until the next is made") {
  const ScratchFolder parent;
  const std::string before = environment("TMPDIR").value_or("/tmp");
  setenv("TMPDIR", parent.path().c_str(), 1);
  const auto entries = [&] { return std::distance(std::filesystem::directory_iterator(parent.path()), {}); };
  write_file_atomically(parent / "tilesweep-tables/mine", "");
  {
    const TemporaryFolder in_use;
    if (const pid_t child = fork(); child != 0) {
      waitpid(child, nullptr, 0);
    } else {
      const TemporaryFolder abandoned;
      write_file_atomically(abandoned.path() / "inner/file", "");
      raise(SIGKILL);
    }
    CHECK(entries() == 3);
    const TemporaryFolder next;
    CHECK(entries() == 3);
    CHECK(std::filesystem::exists(in_use.path()));
  }
  setenv("TMPDIR", before.c_str(), 1);
  CHECK(entries() == 1);
  CHECK(std::filesystem::exists(parent / "tilesweep-tables/mine"));
}

TEST_CASE("a lock leaves nothing behind, nor the folders that it made in vain") {
  const ScratchFolder parent;
  { const FolderLock lock(parent / "a/b/"); }
  CHECK(std::filesystem::is_empty(parent.path()));
  {
    const FolderLock lock(parent / "a/b");
    write_file_atomically(parent / "a/b/file", "");
  }
  CHECK(std::distance(std::filesystem::directory_iterator(parent / "a/b"), {}) == 1);
}

TEST_CASE("only a file's own drafts are removed") {
  const ScratchFolder folder;
  for (const char* name :
       {"a.html.0123456789abcdef.tmp", "b.html.0123456789abcdef.tmp", "a.html.tmp", "a.html"})
    write_file_atomically(folder / name, "");
  remove_drafts_of(folder / "a.html");
  CHECK_FALSE(std::filesystem::exists(folder / "a.html.0123456789abcdef.tmp"));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 3);
}

}  // namespace tilesweep
