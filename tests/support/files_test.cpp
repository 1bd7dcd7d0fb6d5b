#include "support/files.h"

#include "helpers/testing.h"
#include "support/error.h"

namespace tilesweep {

TEST_CASE("a file is published whole, with no draft left beside it") {
  const ScratchFolder folder;
  write_file_atomically(folder / "a/b.txt", "old");
  write_file_atomically(folder / "a/b.txt", "new");
  CHECK(read_file(folder / "a/b.txt", 3) == "new");
  CHECK(std::distance(std::filesystem::directory_iterator(folder / "a"), {}) == 1);
}

TEST_CASE("unreadable and oversized files are usage errors that name the cause") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(read_file(folder / "absent", 10), mentions("No such file"));
  CHECK_THROWS_WITH(read_file(folder.path(), 10), mentions("directory"));
  CHECK_THROWS_AS(read_file("/dev/zero", 1000), UsageError);
}

}  // namespace tilesweep
