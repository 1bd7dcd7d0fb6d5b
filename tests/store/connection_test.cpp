#include <SQLiteCpp/SQLiteCpp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "helpers/testing.h"
#include "store/samples.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::samples {
namespace {

pid_t in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    work();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    _exit(1);
  }
  _exit(0);
}

int wait_status(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace

TEST_CASE("files that are not ours are refused and left as they were") {
  const ScratchFolder folder;
  write_file_atomically(folder / "text", "M,N,K\n1,2,3\n");
  write_file_atomically(folder / "byte", "\n");
  SQLite::Database(folder / "foreign", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("CREATE TABLE t (x)");
  { const Database created(folder / "newer", Access::tune); }
  SQLite::Database(folder / "newer", SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 999");

  for (const Access access : {Access::read, Access::maintain, Access::tune}) {
    for (const std::string name : {"text", "byte", "foreign", "newer"}) {
      const std::string before = read_file(folder / name, 1 << 20);
      CHECK_THROWS_WITH(Database(folder / name, access),
                        mentions(name == "newer" ? "newer tilesweep" : "not a tilesweep database"));
      CHECK(read_file(folder / name, 1 << 20) == before);
    }
    CHECK_THROWS_AS(Database(folder.path(), access), UsageError);
    CHECK_THROWS_AS(Database(folder / "no/such.db", access), UsageError);
  }
  CHECK_THROWS_WITH(Database(folder / "missing", Access::read), mentions("No such file"));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 4);
}

TEST_CASE("eight processes that create and write one file lose nothing") {
  const ScratchFolder folder;
  std::vector<pid_t> children;
  for (int process = 0; process < 8; ++process) {
    children.push_back(in_child([&] {
      // Each opening and closing races with the others' changes of journal mode.
      for (int opening = 0; opening < 4; ++opening) {
        Database database(folder / "a.db", Access::tune);
        for (int m = 1; m <= 10; ++m) {
          database.resume(gpu(), shape(m));
          finish(database, gpu(), shape(m), {timed(process * 4 + opening, 1)});
        }
      }
    }));
  }
  for (const pid_t child : children) CHECK(wait_status(child) == 0);
  const auto found = select(Database(folder / "a.db", Access::read));
  REQUIRE(found.size() == 10);
  for (const ProblemResults& results : found) CHECK(results.measurements.size() == 32);
}

TEST_CASE("SIGKILL leaves whole batches") {
  const ScratchFolder folder;
  std::size_t problems = 0;
  for (int round = 0; round < 6; ++round) {
    std::array<int, 2> started{};
    REQUIRE(pipe(started.data()) == 0);
    const pid_t child = in_child([&] {
      Database database(folder / "a.db", Access::tune);
      for (int m = 1;; ++m) {
        database.record(gpu(), shape(m, 1 + round), std::vector{timed(1, 1), timed(2, 2), timed(3, 3)});
        if (m == 1) close(started[1]);
      }
    });
    close(started[1]);
    char unused = 0;
    CHECK(read(started[0], &unused, 1) == 0);
    close(started[0]);
    std::this_thread::sleep_for(std::chrono::milliseconds(7 * round));
    kill(child, SIGKILL);
    CHECK(WIFSIGNALED(wait_status(child)));

    const auto found = select(Database(folder / "a.db", Access::read));
    CHECK(found.size() > problems);
    problems = found.size();
    CHECK(std::ranges::all_of(found, [](const auto& results) { return results.measurements.size() == 3; }));
  }
  CHECK(SQLite::Database(folder / "a.db").execAndGet("PRAGMA integrity_check").getString() == "ok");
}

TEST_CASE(
    "what a killed tuner left can be read from a read-only place, and the next reader makes it one plain "
    "file") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  wait_status(in_child([&] {
    Database database(folder / "a.db", Access::tune);
    finish(database, gpu(), shape(1), {timed(16, 1)});
    raise(SIGKILL);
  }));
  REQUIRE(fs::remove(folder / "a.db-shm"));
  fs::permissions(folder.path(), fs::perms(0555));
  CHECK(wait_status(in_child([&] {
          constexpr uid_t kNobody = 65534;
          if (geteuid() == 0 && setuid(kNobody) != 0) throw Error("cannot give up root");
          setenv("TMPDIR", "/tmp", 1);
          if (select(Database(folder / "a.db", Access::read)).size() != 1)
            throw Error("the log was not read");
        })) == 0);
  fs::permissions(folder.path(), fs::perms::owner_all);

  CHECK(select(Database(folder / "a.db", GENERATE(Access::read, Access::maintain))).size() == 1);
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
  CHECK(SQLite::Database(folder / "a.db").execAndGet("PRAGMA journal_mode").getString() == "delete");
}

TEST_CASE("a reader leaves the log to a tuner that is still running") {
  const ScratchFolder folder;
  Database tuner(folder / "a.db", Access::tune);
  CHECK(select(Database(folder / "a.db", Access::read)).empty());
  finish(tuner, gpu(), shape(1), {timed(16, 1)});
  CHECK(std::filesystem::exists(folder / "a.db-wal"));
  CHECK(select(Database(folder / "a.db", Access::read)).size() == 1);
}

}  // namespace tilesweep::samples
