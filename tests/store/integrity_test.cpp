#include <SQLiteCpp/SQLiteCpp.h>

#include "helpers/testing.h"
#include "store/samples.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::samples {
namespace {

void write_sample(const std::filesystem::path& path) {
  Database database(path, Access::tune);
  finish(database, gpu("0123abcd"), shape(1), {timed(16, 1), failed(32, Status::timeout)});
  database.record(gpu("0123abcd"), shape(1), StoredBucket{1, 1, true});
  database.record_constraints("F", "h", R"({"constraints":["M % ROWS == 0"]})");
  database.check_integrity();
}

}  // namespace

TEST_CASE("one changed byte in any copy of a name or a config is noticed") {
  const ScratchFolder folder;
  write_sample(folder / "good");
  const std::string good = read_file(folder / "good", 1 << 20);
  const std::string part =
      GENERATE(":16}", "GEMM-A16W16", "0123abcd", "bf16", "timeout", "searched", "132sm", "ROWS");
  int copies = 0;
  for (std::size_t at = good.find(part); at != std::string::npos; at = good.find(part, at + 1)) {
    std::string bad = good;
    bad[at + 2] ^= 1;
    write_file_atomically(folder / "bad", bad, Durability::unsynced);
    CHECK_THROWS_WITH(Database(folder / "bad", Access::read).check_integrity(), mentions("bad is damaged"));
    ++copies;
  }
  CHECK(copies > 0);
}

TEST_CASE("values that were wrong when they were written are noticed") {
  const ScratchFolder folder;
  write_sample(folder / "a.db");
  const char* const damage =
      GENERATE("UPDATE configs SET config = substr(config, 2)", "UPDATE configs SET config = id",
               "DELETE FROM configs", "DELETE FROM measurements", "UPDATE measurements SET time_us = -1",
               "UPDATE searches SET groups = 0", "UPDATE searches SET n = 65",
               "UPDATE searches SET key = 'K=128 N=64 dtype=bf16'", "UPDATE searches SET key = 'N'",
               "UPDATE buckets SET low = 0", "UPDATE buckets SET high = 1e15",
               "ALTER TABLE verdicts RENAME vendor TO v", "UPDATE devices SET arch = 'sm80'",
               "UPDATE constraints SET text = '{'");
  CAPTURE(damage);
  SQLite::Database(folder / "a.db", SQLite::OPEN_READWRITE).exec(damage);
  CHECK_THROWS_AS(Database(folder / "a.db", Access::read).check_integrity(), UsageError);
}

}  // namespace tilesweep::samples
