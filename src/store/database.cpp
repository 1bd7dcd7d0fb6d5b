// Opening a database and recording a sweep in it.
#include "store/database.h"

#include "problem/columns.h"
#include "store/connection.h"
#include "store/writer.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// Creates the search if need be, makes it the current one of its problem, and returns its ID.
std::int64_t touch_search(Writer& writer, const Provenance& provenance, const Problem& problem,
                          std::int64_t at) {
  writer.device(provenance.device, at);
  return writer.search(writer.provenance(provenance, problem.family, at), problem, at);
}

}  // namespace

Database::Database(const std::filesystem::path& path, Access access)
    : connection_(std::make_unique<Connection>(path, access)) {}
Database::Database(Database&&) noexcept = default;
Database& Database::operator=(Database&&) noexcept = default;
Database::~Database() = default;

void Database::record(const Provenance& provenance, const Problem& problem,
                      std::span<const Measurement> measurements) {
  connection_->write([&](SQLite::Database& sql) {
    Writer writer(sql);
    std::int64_t at = writer.next_time();
    const std::int64_t search = touch_search(writer, provenance, problem, at + std::ssize(measurements));
    for (const Measurement& measurement : measurements) {
      writer.measurement(search, writer.config(measurement.config), measurement, at++);
    }
  });
}

void Database::record(const Provenance& provenance, const Problem& problem, const Verdict& verdict) {
  connection_->write([&](SQLite::Database& sql) {
    Writer writer(sql);
    const std::int64_t at = writer.next_time();
    const std::int64_t search = touch_search(writer, provenance, problem, at);
    Verdict complete = verdict;
    std::optional<std::int64_t> winner;
    if (verdict.winner) {
      winner = writer.config(*verdict.winner);
      SQLite::Statement time(
          sql, "SELECT time_us, spread FROM measurements WHERE search_id = ? AND config_id = ?");
      if (!bound(time, search, *winner).executeStep()) {
        throw Error("the winner of {} was never measured", shape_text(problem));
      }
      complete.winner_us = time.getColumn(0);
      complete.winner_spread = time.getColumn(1);
    }
    SQLite::Statement forget(sql, "DELETE FROM verdicts WHERE search_id = ?");
    bound(forget, search).exec();
    writer.verdict(search, winner, complete, at);
  });
}

void Database::record(const Provenance& provenance, const Problem& top, const StoredBucket& bucket) {
  connection_->write([&](SQLite::Database& sql) {
    Writer writer(sql);
    writer.bucket(touch_search(writer, provenance, top, writer.next_time()), bucket);
  });
}

void Database::record_constraints(const std::string& family, const std::string& kernel_hash,
                                  const std::string& text) {
  connection_->write([&](SQLite::Database& sql) {
    SQLite::Statement forget(sql, "DELETE FROM constraints WHERE (family, kernel_hash) = (?,?)");
    bound(forget, family, kernel_hash).exec();
    Writer writer(sql);
    writer.constraints(family, kernel_hash, text, writer.next_time());
  });
}

}  // namespace tilesweep
