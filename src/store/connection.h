// Internal to the store.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>

#include <filesystem>
#include <mutex>
#include <optional>

#include "store/database.h"
#include "support/embedded.h"

namespace tilesweep {

// db/migrations, in order. Their number is the format version.
std::span<const EmbeddedFile> migrations();

// An open file of the newest format.
class Connection {
 public:
  Connection(std::filesystem::path path, Access access);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  const std::filesystem::path& path() const { return path_; }
  Access access() const { return access_; }

  // Calls `work(sql)`, one thread at a time, and turns SQLite's errors into ones that name this file.
  template <typename Work>
  auto use(const Work& work) {
    const std::scoped_lock lock(mutex_);
    try {
      return work(sql_);
    } catch (const SQLite::Exception& error) {
      fail(error);
    }
  }

  // The same inside a transaction. It takes the write lock first: SQLite will not wait to upgrade a read
  // lock.
  template <typename Work>
  void write(const Work& work) {
    use([&](SQLite::Database& sql) {
      SQLite::Transaction transaction(sql, SQLite::TransactionBehavior::IMMEDIATE);
      work(sql);
      transaction.commit();
    });
  }

 private:
  [[noreturn]] void fail(const SQLite::Exception& error) const;
  SQLite::Database open(const std::filesystem::path& path) const;
  std::size_t checked_version();
  // A reader leaves a file of an earlier format as it is, and migrates a temporary copy.
  void switch_to_copy();
  // What a killed writer left cannot be recovered in a read-only place, so a reader recovers a copy.
  bool is_unreadable_in_place();
  void switch_to_recovered_copy();
  void migrate();
  void start_write_ahead_log();
  void end_write_ahead_log() noexcept;

  std::filesystem::path path_;
  Access access_;
  std::recursive_mutex mutex_;
  SQLite::Database sql_;
};

// Rewinds a statement and binds its parameters in order.
template <typename... Values>
SQLite::Statement& bound(SQLite::Statement& statement, const Values&... values) {
  statement.reset();
  SQLite::bind(statement, values...);
  return statement;
}

}  // namespace tilesweep
