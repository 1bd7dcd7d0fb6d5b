// When one kernel of a family changes, the results of the others still hold.
#include <fmt/format.h>

#include "store/connection.h"
#include "store/rows.h"
#include "store/writer.h"

namespace tilesweep {
namespace {

// Fills the temporary table `outdated` with the configs that were measured under `old` and no longer count.
// Returns whether any other config was.
bool list_outdated(SQLite::Database& sql, std::int64_t old, const std::string& old_hash,
                   const Database::StillHolds& holds) {
  sql.exec("DROP TABLE IF EXISTS temp.outdated; CREATE TEMP TABLE outdated (id INTEGER PRIMARY KEY)");
  SQLite::Statement configs(sql,
                            "SELECT id, config FROM configs WHERE id IN (SELECT config_id FROM measurements "
                            "WHERE search_id IN (SELECT id FROM searches WHERE provenance_id = ?))");
  SQLite::Statement add(sql, "INSERT INTO outdated VALUES (?)");
  bool any_holds = false;
  for (bound(configs, old); configs.executeStep();) {
    Row row(configs);
    const std::int64_t id = row.integer();
    if (holds(old_hash, row.text())) {
      any_holds = true;
    } else {
      bound(add, id).exec();
    }
  }
  return any_holds;
}

void copy_searches(SQLite::Database& sql, std::int64_t old, std::int64_t fresh) {
  const auto run = [&](const std::string& text) {
    SQLite::Statement statement(sql, text);
    bound(statement, old, fresh).exec();
  };
  run(
      fmt::format("INSERT INTO searches (provenance_id, m, {0}, used_at) "
                  "SELECT ?2, m, {0}, used_at FROM searches WHERE provenance_id = ?1",
                  kKeyColumns));
  const std::string pairs = fmt::format(
      "WITH pairs AS (SELECT s.id AS search_id, t.id AS copy FROM searches s JOIN searches t "
      "USING (m, {}) WHERE s.provenance_id = ?1 AND t.provenance_id = ?2) ",
      kKeyColumns);
  run(
      fmt::format("{0} INSERT INTO measurements (search_id, config_id, measured_at, {1}) "
                  "SELECT copy, config_id, measured_at, {1} FROM pairs JOIN measurements USING (search_id) "
                  "WHERE config_id NOT IN outdated",
                  pairs, kMeasurementColumns));
  // A changed kernel that was within a quarter of the winner may win now, so that search is open again.
  run(fmt::format(
      "{0} INSERT INTO verdicts (search_id, winner_id, decided_at, {1}) "
      "SELECT copy, winner_id, decided_at, {1} FROM pairs JOIN verdicts v USING (search_id) "
      "WHERE winner_id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM measurements r "
      "WHERE r.search_id = v.search_id AND config_id IN outdated AND time_us <= 1.25 * winner_us)",
      pairs, kVerdictColumns));
  // So is each bucket that holds such a search.
  run(
      fmt::format("{0} INSERT INTO buckets (search_id, {1}) SELECT copy, {1} FROM pairs JOIN buckets "
                  "USING (search_id) JOIN searches top ON top.id = copy WHERE NOT EXISTS ("
                  "SELECT 1 FROM searches t WHERE (t.n, t.k, t.key, t.provenance_id) = "
                  "(top.n, top.k, top.key, ?2) AND t.m BETWEEN low AND top.m "
                  "AND t.id NOT IN (SELECT search_id FROM verdicts))",
                  pairs, kBucketColumns));
}

}  // namespace

void Database::carry_over(const Provenance& provenance, const std::string& family, const StillHolds& holds) {
  connection_->write([&](SQLite::Database& sql) {
    SQLite::Statement last(
        sql,
        "SELECT id, kernel_hash FROM provenances WHERE (model, family, driver, compiler) = "
        "(?,?,?,?) ORDER BY kernel_hash = ? DESC, used_at DESC LIMIT 1");
    const DeviceInfo& device = provenance.device;
    if (!bound(last, device_model(device), family, device.driver, device.compiler, provenance.kernel_hash)
             .executeStep()) {
      return;
    }
    Row row(last);
    const std::int64_t old = row.integer();
    const std::string old_hash = row.text();
    last.reset();
    if (old_hash == provenance.kernel_hash || !list_outdated(sql, old, old_hash, holds)) return;
    Writer writer(sql);
    copy_searches(sql, old, writer.provenance(provenance, family, writer.next_time()));
  });
}

}  // namespace tilesweep
