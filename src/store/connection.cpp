#include "store/connection.h"

#include <SQLiteCpp/Backup.h>
#include <sqlite3.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "support/error.h"
#include "support/folders.h"

namespace tilesweep {
namespace {

constexpr int kApplicationId = 0x54535750;  // "TSWP"
// Long enough to outwait a large merge.
constexpr std::chrono::milliseconds kLockTimeout = std::chrono::minutes(5);

bool is_on_network(const std::filesystem::path& path) {
  // NFS, Lustre, GPFS, BeeGFS, Ceph, CIFS, SMB2, AFS, PanFS, Weka, 9P, and FUSE, which serves many more.
  constexpr std::array<std::uint32_t, 12> kMagicNumbers{0x6969,     0x0bd00bd0, 0x47504653, 0x19830326,
                                                        0x00c36400, 0xff534d42, 0xfe534d42, 0x5346414f,
                                                        0xaad7aaea, 0x18031977, 0x01021997, 0x65735546};
  struct statfs system {};
  return statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(kMagicNumbers, static_cast<std::uint32_t>(system.f_type)) != 0;
}

}  // namespace

Connection::Connection(std::filesystem::path path, Access access)
    : path_(std::move(path)), access_(access), sql_(open(path_)) {
  use([&](SQLite::Database& sql) {
    if (access_ == Access::read && is_unreadable_in_place()) switch_to_recovered_copy();
    const std::size_t version = checked_version();
    const bool logged = access_ == Access::tune && !is_on_network(path_);
    if (!logged) end_write_ahead_log();
    if (version < migrations().size()) {
      if (access_ == Access::read) switch_to_copy();
      migrate();
    }
    if (access_ == Access::read) sql.exec("PRAGMA query_only = ON");
    if (logged) start_write_ahead_log();
  });
}

Connection::~Connection() {
  sql_.tryExec("PRAGMA query_only = OFF");
  end_write_ahead_log();
}

// Only the last process to have the file open succeeds, which after a killed tuner is the next one. So a
// database at rest is one plain file, which can be copied, or read from another host or a read-only folder.
void Connection::end_write_ahead_log() noexcept {
  sqlite3_busy_timeout(sql_.getHandle(), 0);
  sql_.tryExec("PRAGMA journal_mode = DELETE");
  sqlite3_busy_timeout(sql_.getHandle(), static_cast<int>(kLockTimeout.count()));
}

bool Connection::is_unreadable_in_place() {
  const int outcome = sql_.tryExec("PRAGMA user_version");
  return outcome == SQLITE_READONLY || outcome == SQLITE_CANTOPEN;
}

void Connection::switch_to_recovered_copy() {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const std::string original = fs::canonical(path_);
  const std::string copy = folder.path() / "copy";
  for (const char* ending : {"", "-wal", "-journal"}) {
    if (!fs::exists(original + ending)) continue;
    fs::copy_file(original + ending, copy + ending);
    fs::permissions(copy + ending, fs::perms::owner_write, fs::perm_options::add);
  }
  sql_ = open(copy);
  sql_.exec("PRAGMA journal_mode = DELETE");
  switch_to_copy();
}

void Connection::fail(const SQLite::Exception& error) const {
  const std::string name = path_.string();
  switch (error.getErrorCode()) {
    case SQLITE_NOTADB:
      throw UsageError("{} is not a tilesweep database", name);
    case SQLITE_CORRUPT:
      throw UsageError("{} is damaged: {}", name, error.what());
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      throw UsageError("cannot use {}: {}", name, error.what());
    case SQLITE_FULL:
      throw Error("cannot write {}: the disk is full", name);
    case SQLITE_IOERR:
      throw Error("cannot use {}: {}; the disk or a quota may be full", name, error.what());
    case SQLITE_BUSY:
      throw Error("{} stays locked by another process", name);
    default:
      throw Error("{}: {}", name, error.what());
  }
}

SQLite::Database Connection::open(const std::filesystem::path& path) const {
  namespace fs = std::filesystem;
  if (path.empty()) throw UsageError("the database's name is empty");
  // SQLite gives a meaning of its own to relative names such as ":memory:" and "file:x".
  const fs::path file = fs::absolute(path);
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (fs::exists(status)) {
    // SQLite would take a file of one byte for an empty one, and overwrite it.
    if (!fs::is_regular_file(status) || fs::file_size(file) == 1) {
      throw UsageError("{} is not a tilesweep database", path_.string());
    }
  } else if (access_ == Access::read || !fs::is_directory(fs::status(file.parent_path(), error))) {
    throw UsageError("cannot open {}: {}", path_.string(), error ? error.message() : "Not a directory");
  }
  // Readers too ask for write access, where it is to be had, to recover the journal of a writer that was
  // killed.
  const int flags =
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (access_ == Access::read ? 0 : SQLITE_OPEN_CREATE);
  try {
    return {file.string(), flags, static_cast<int>(kLockTimeout.count())};
  } catch (const SQLite::Exception& failure) {
    fail(failure);
  }
}

std::size_t Connection::checked_version() {
  SQLite::Statement header(sql_,
                           "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                           "FROM pragma_application_id, pragma_user_version");
  header.executeStep();
  const int application = header.getColumn(0);
  const std::size_t version = header.getColumn(1).getUInt();
  const bool blank = application == 0 && version == 0 && header.getColumn(2).getInt() == 0;
  if (blank ? access_ == Access::read : application != kApplicationId) {
    throw UsageError("{} is {}not a tilesweep database", path_.string(), blank ? "empty, " : "");
  }
  if (version > migrations().size()) {
    throw UsageError(
        "{} is from a newer tilesweep: its format is version {}, and this program knows up to {}",
        path_.string(), version, migrations().size());
  }
  return version;
}

void Connection::switch_to_copy() {
  SQLite::Database copy("", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX);
  const int outcome = SQLite::Backup(copy, sql_).executeStep();
  if (outcome != SQLITE_DONE) throw SQLite::Exception("it cannot be copied", outcome);
  sql_ = std::move(copy);
}

void Connection::migrate() {
  write([&](SQLite::Database& sql) {
    // Ask again under the lock: another process may have come first.
    const std::size_t version = checked_version();
    // Version 2 builds this table's index again, which would hide the damage that the old index shows.
    if (version == 1 && sql.execAndGet("PRAGMA integrity_check(searches)").getString() != "ok")
      throw SQLite::Exception("its searches do not match their index", SQLITE_CORRUPT);
    for (const EmbeddedFile& step : migrations().subspan(version)) sql.exec(std::string(step.text));
    sql.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId,
                         migrations().size()));
  });
}

void Connection::start_write_ahead_log() {
  // A change of mode upgrades a read lock, for which SQLite does not wait by itself.
  const auto deadline = std::chrono::steady_clock::now() + kLockTimeout;
  int outcome = SQLITE_OK;
  while ((outcome = sql_.tryExec("PRAGMA journal_mode = WAL")) == SQLITE_BUSY &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  sql_.check(outcome);
  // From its first read this connection holds the log open, and no other can end it.
  sql_.exec("PRAGMA synchronous = NORMAL; PRAGMA user_version");
}

}  // namespace tilesweep
