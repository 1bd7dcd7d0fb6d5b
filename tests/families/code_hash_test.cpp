#include "families/code_hash.h"

#include <set>

#include "helpers/testing.h"

namespace tilesweep {

TEST_CASE("the build embeds every source of every family's folder") {
  namespace fs = std::filesystem;
  const fs::path root = TILESWEEP_SOURCE_DIR "/src/families";
  int count = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file() || entry.path().parent_path() == root) continue;
    CHECK_NOTHROW(family_source(entry.path().lexically_relative(root).string()));
    ++count;
  }
  CHECK(count > 40);
}

TEST_CASE("a kernel's hash covers its source, its folder and the shared files, but no comment") {
  const std::set<std::string> hashes{code_hash("quant", "a"), code_hash("quant", "b"), code_hash("cpu", "a"),
                                     code_hash("quant", "a", {"gemm/format.h"}), code_hash("none", "a")};
  CHECK(hashes.size() == 5);
  CHECK(code_hash("quant", " a // b\n") == code_hash("quant", "a"));
}

}  // namespace tilesweep
