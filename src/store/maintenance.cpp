// Merging and pruning.
#include <fmt/format.h>

#include <unordered_map>

#include "store/connection.h"
#include "store/rows.h"
#include "store/writer.h"

namespace tilesweep {
namespace {

// Copies one database into another, row by row. SQLite could attach it, but only ten files to a transaction.
class Merger {
 public:
  Merger(Connection& source, Connection& target, Writer& writer)
      : source_(&source), target_(&target), writer_(&writer) {}

  void run() {
    source_->use([&](SQLite::Database& sql) {
      const SQLite::Transaction snapshot(sql);
      copy_names(sql);
      copy_searches(sql);
      copy_constraints(sql);
    });
  }

 private:
  // An error in `work` then names the target, and not the source.
  template <typename Work>
  auto into_target(const Work& work) {
    return target_->use([&](SQLite::Database&) { return work(); });
  }

  void copy_names(SQLite::Database& sql) {
    SQLite::Statement devices(sql, fmt::format("SELECT used_at, {} FROM devices", kDeviceColumns));
    while (devices.executeStep()) {
      Row row(devices);
      const std::int64_t used_at = row.integer();
      into_target([&] { writer_->device(row.device(), used_at); });
    }
    for (const auto& entry : read_provenances(sql)) {
      const StoredProvenance& stored = entry.second;
      provenance_ids_[entry.first] =
          into_target([&] { return writer_->provenance(stored.provenance, stored.family, stored.used_at); });
    }
    SQLite::Statement configs(sql, "SELECT id, config FROM configs");
    while (configs.executeStep()) {
      Row row(configs);
      std::int64_t& id = config_ids_[row.integer()];
      id = into_target([&] { return writer_->config(row.text()); });
    }
  }

  void copy_searches(SQLite::Database& sql) {
    SQLite::Statement searches(
        sql, fmt::format("SELECT id, provenance_id, used_at, {} FROM search_details ORDER BY id",
                         kProblemColumns));
    SQLite::Statement measurements(
        sql, fmt::format("SELECT config_id, measured_at, {} FROM measurements WHERE search_id = ?",
                         kMeasurementColumns));
    SQLite::Statement verdict(
        sql,
        fmt::format("SELECT winner_id, decided_at, {} FROM verdicts WHERE search_id = ?", kVerdictColumns));
    SQLite::Statement buckets(sql, fmt::format("SELECT {} FROM buckets WHERE search_id = ?", kBucketColumns));
    while (searches.executeStep()) {
      Row row(searches);
      const std::int64_t source_id = row.integer();
      const std::int64_t provenance = provenance_ids_.at(row.integer());
      const std::int64_t used_at = row.integer();
      const std::int64_t search =
          into_target([&] { return writer_->search(provenance, row.problem(), used_at); });
      bound(measurements, source_id);
      while (measurements.executeStep()) copy_measurement(search, Row(measurements));
      if (bound(verdict, source_id).executeStep()) copy_verdict(search, Row(verdict));
      for (bound(buckets, source_id); buckets.executeStep();)
        into_target([&] { writer_->bucket(search, Row(buckets).bucket()); });
    }
  }

  void copy_constraints(SQLite::Database& sql) {
    SQLite::Statement rows(sql, "SELECT family, kernel_hash, text, stated_at FROM constraints");
    while (rows.executeStep()) {
      into_target([&] {
        writer_->constraints(rows.getColumn(0).getString(), rows.getColumn(1).getString(),
                             rows.getColumn(2).getString(), rows.getColumn(3).getInt64());
      });
    }
  }

  void copy_measurement(std::int64_t search, Row row) {
    const std::int64_t config = config_ids_.at(row.integer());
    const std::int64_t at = row.integer();
    into_target([&] { writer_->measurement(search, config, row.measurement(), at); });
  }

  void copy_verdict(std::int64_t search, Row row) {
    const std::int64_t source_winner = row.integer();  // NULL reads as 0, which is no ID.
    const auto winner = source_winner == 0 ? std::nullopt : std::optional(config_ids_.at(source_winner));
    const std::int64_t at = row.integer();
    into_target([&] { writer_->verdict(search, winner, row.verdict(), at); });
  }

  Connection* source_;
  Connection* target_;
  Writer* writer_;
  // From the source's IDs to the target's.
  std::unordered_map<std::int64_t, std::int64_t> provenance_ids_;
  std::unordered_map<std::int64_t, std::int64_t> config_ids_;
};

}  // namespace

void Database::merge(std::span<const std::filesystem::path> sources) {
  connection_->write([&](SQLite::Database& sql) {
    Writer writer(sql);
    for (const std::filesystem::path& path : sources) {
      std::error_code missing;
      if (std::filesystem::equivalent(path, connection_->path(), missing)) continue;
      Connection source(path, Access::read);
      Merger(source, *connection_, writer).run();
    }
  });
}

std::int64_t Database::prune() {
  std::int64_t pruned = 0;
  connection_->write([&](SQLite::Database& sql) {
    pruned = sql.exec(
        "DELETE FROM searches WHERE id IN (SELECT id FROM search_details WHERE NOT (latest_kernel AND "
        "newest))");
    if (pruned == 0) return;
    sql.exec(
        "DELETE FROM measurements WHERE search_id NOT IN (SELECT id FROM searches);"
        "DELETE FROM verdicts WHERE search_id NOT IN (SELECT id FROM searches);"
        "DELETE FROM buckets WHERE search_id NOT IN (SELECT id FROM searches);"
        "DELETE FROM provenances WHERE id NOT IN (SELECT provenance_id FROM searches);"
        "DELETE FROM constraints WHERE (family, kernel_hash) NOT IN (SELECT family, kernel_hash FROM "
        "provenances);"
        "DELETE FROM configs WHERE id NOT IN (SELECT config_id FROM measurements)");
  });
  if (pruned != 0) connection_->use([](SQLite::Database& sql) { sql.exec("VACUUM"); });
  return pruned;
}

}  // namespace tilesweep
