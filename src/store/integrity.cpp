// Finding damage before it spreads to another file.
#include <fmt/format.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <tuple>

#include "problem/dtype.h"
#include "store/connection.h"
#include "store/rows.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// Calls `check` with each row of a query.
template <typename Check>
void check_rows(SQLite::Database& sql, const std::string& text, const Check& check) {
  for (SQLite::Statement query(sql, text); query.executeStep();) check(Row(query));
}

void require_none(SQLite::Database& sql, const std::string& rows, std::string_view fault) {
  check_rows(sql, rows, [&](const Row&) { throw UsageError("{}", fault); });
}

// Users may have added views of their own.
void check_schema(SQLite::Database& sql) {
  SQLite::Database blank(":memory:", SQLite::OPEN_READWRITE);
  for (const EmbeddedFile& step : migrations()) blank.exec(std::string(step.text));
  SQLite::Statement same(sql, "SELECT 1 FROM sqlite_master WHERE name = ? AND sql = ?");
  check_rows(blank, "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL", [&](Row row) {
    const std::string name = row.text();
    if (!bound(same, name, row.text()).executeStep())
      throw UsageError("the definition of {} has changed", name);
  });
}

// It compares each index with its table, and so notices a changed byte in any name, problem or config.
void check_structure(SQLite::Database& sql) {
  check_rows(sql, "PRAGMA integrity_check(1)", [](Row row) {
    const std::string finding = row.text();
    if (finding != "ok") throw UsageError("{}", finding.substr(finding.rfind('\n') + 1));
  });
  require_none(sql, "PRAGMA foreign_key_check", "a row refers to one that is missing");
}

void check_key(Row row) {
  const std::tuple stored{row.integer(), row.integer(),      row.text(),
                          row.integer(), row.integer() != 0, row.text()};
  const ProblemKey key = ProblemKey::parse(std::get<5>(stored));
  const TableShape shape = table_shape(key);
  const ProblemVariant variant = problem_variant(key);
  if (!variant.dtype.empty()) parse_dtype(variant.dtype);
  if (stored != std::tuple(shape.n, shape.k, variant.dtype, variant.groups, variant.bias, key.text()))
    throw UsageError("a shape does not match its key");
}

// SQLite sees nothing wrong with a value that was damaged before it was written, or that no index repeats.
void check_values(SQLite::Database& sql) {
  check_rows(sql, "SELECT config FROM configs UNION ALL SELECT text FROM constraints", [](Row row) {
    if (!nlohmann::json::parse(row.text(), nullptr, false).is_object())
      throw UsageError("a config or constraint is not a JSON object");
  });
  check_rows(sql, fmt::format("SELECT model, {} FROM devices", kDeviceColumns), [](Row row) {
    // A CPU's model ends in its name, which may have been edited.
    const std::string model = row.text();
    DeviceInfo device = row.device();
    device.name.clear();
    if (!model.starts_with(device_model(device)) || !model.starts_with(device.arch + '-'))
      throw UsageError("a device does not match its model");
  });
  check_rows(sql, fmt::format("SELECT {} FROM searches", kKeyColumns), check_key);
  check_rows(sql, "SELECT DISTINCT effort FROM verdicts", [](Row row) { parse_effort(row.text()); });
  check_rows(sql, "SELECT DISTINCT status, method, time_us BETWEEN 0 AND 1e12 FROM measurements",
             [](Row row) {
               parse_status(row.text());
               parse_method(row.text());
               if (row.integer() == 0) throw UsageError("a time is out of range");
             });
  require_none(
      sql,
      fmt::format("SELECT 1 FROM searches WHERE min(m, n, k, groups) < 1 OR max(m, n, k, groups) > {}",
                  2 * (kMaxExtent + 1024)),
      "a shape is out of range");
  require_none(sql,
               fmt::format("SELECT 1 FROM buckets JOIN searches ON id = search_id WHERE low NOT BETWEEN 1 "
                           "AND m OR high NOT IN (m, {})",
                           std::numeric_limits<std::int64_t>::max()),
               "a bucket is out of range");
  require_none(sql,
               "SELECT 1 FROM verdicts v WHERE winner_id NOT IN (SELECT config_id FROM measurements WHERE "
               "search_id = v.search_id) AND winner_id IS NOT NULL",
               "a winner was never measured");
}

}  // namespace

void Database::check_integrity() const {
  connection_->use([&](SQLite::Database& sql) {
    const SQLite::Transaction snapshot(sql);
    try {
      check_schema(sql);
      check_structure(sql);
      check_values(sql);
    } catch (const UsageError& error) {
      throw UsageError("{} is damaged: {}", connection_->path().string(), error.what());
    }
  });
}

}  // namespace tilesweep
