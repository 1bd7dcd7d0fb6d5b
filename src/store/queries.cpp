// Reading a database.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "store/connection.h"
#include "store/rows.h"

namespace tilesweep {
namespace {

// Its parameters are the search and, for Detail::decisive, the winner.
std::string measurements_query(Detail detail) {
  std::string rows =
      fmt::format("SELECT config_id, {} FROM measurements WHERE search_id = ?1", kMeasurementColumns);
  if (detail != Detail::decisive) return rows;
  return "SELECT config_id, status, method, time_us, spread, samples, '' FROM measurements "
         "WHERE search_id = ?1 AND (method = 'in_turn' OR status != 'ok') "
         "UNION ALL " +
         rows + " AND config_id = ?2 AND method != 'in_turn' AND status = 'ok'";
}

// Reads the verdict and measurements of one search after another.
class ResultsReader {
 public:
  ResultsReader(SQLite::Database& sql, Detail detail)
      : detail_(detail),
        verdict_(sql, fmt::format("SELECT winner_id, winner, {} FROM standing_verdicts WHERE search_id = ?",
                                  kVerdictColumns)),
        measurements_(sql, measurements_query(detail)),
        buckets_(sql, fmt::format("SELECT {} FROM buckets WHERE search_id = ?", kBucketColumns)),
        config_(sql, "SELECT config FROM configs WHERE id = ?") {}

  ProblemResults read(std::int64_t search, Problem problem) {
    ProblemResults results{.problem = std::move(problem)};
    std::int64_t winner_id = 0;
    if (bound(verdict_, search).executeStep()) {
      Row row(verdict_);
      winner_id = row.integer();
      auto winner = row.optional_text();
      results.verdict = row.verdict();
      results.verdict->winner = std::move(winner);
    }
    if (detail_ == Detail::verdict) return results;
    for (bound(buckets_, search); buckets_.executeStep();) results.buckets.push_back(Row(buckets_).bucket());
    bound(measurements_, search);
    if (detail_ == Detail::decisive) measurements_.bind(2, winner_id);
    while (measurements_.executeStep()) {
      Row row(measurements_);
      const std::int64_t config = row.integer();
      Measurement& measurement = results.measurements.emplace_back(row.measurement());
      measurement.config = config_text(config);
    }
    return results;
  }

 private:
  const std::string& config_text(std::int64_t id) {
    const auto [entry, is_new] = configs_.try_emplace(id);
    if (is_new && bound(config_, id).executeStep()) entry->second = Row(config_).text();
    return entry->second;
  }

  Detail detail_;
  SQLite::Statement verdict_;
  SQLite::Statement measurements_;
  SQLite::Statement buckets_;
  SQLite::Statement config_;
  std::unordered_map<std::int64_t, std::string> configs_;
};

// A condition on search_details whose parameters are model, family, kernel hash, M, N and K.
std::string selection_condition(const Selection& selection) {
  std::string condition = fmt::format("{}(newest AND {})", selection.stale ? "NOT " : "",
                                      selection.kernel_hash.empty() ? "latest_kernel" : "kernel_hash = ?3");
  condition += " AND ?1 IN ('', model) AND ?2 IN ('', family) AND ?6 IN (0, k)";
  // Only plain equalities can use the index.
  if (selection.m != 0) condition += " AND m = ?4";
  if (selection.n != 0) condition += " AND n = ?5";
  if (selection.k != 0) condition += " AND k = ?6";
  return condition;
}

}  // namespace

ProblemResults Database::resume(const Provenance& provenance, const Problem& problem) {
  bool stale = false;
  ProblemResults results = connection_->use([&](SQLite::Database& sql) {
    SQLite::Statement search(sql,
                             fmt::format("SELECT id, latest_kernel AND newest FROM search_details "
                                         "WHERE ({}, m) = (?,?,?,?,?,?,?) "
                                         "AND (model, family, kernel_hash, driver, compiler) = (?,?,?,?,?)",
                                         kKeyColumns));
    bound_with_key(search, problem.key, problem.m, device_model(provenance.device), problem.family,
                   provenance.kernel_hash, provenance.device.driver, provenance.device.compiler);
    if (!search.executeStep()) return ProblemResults{.problem = problem};
    stale = search.getColumn(1).getInt() == 0;
    return ResultsReader(sql, Detail::all).read(search.getColumn(0).getInt64(), problem);
  });
  if (stale && connection_->access() != Access::read)
    record(provenance, problem, std::span<const Measurement>());
  return results;
}

std::vector<Winner> Database::winners(const Provenance& provenance, const std::string& family) const {
  return connection_->use([&](SQLite::Database& sql) {
    SQLite::Statement query(
        sql, fmt::format("SELECT {}, winner, effort, (kernel_hash, driver, compiler) != (?,?,?) AS stale "
                         "FROM search_details CROSS JOIN standing_verdicts ON search_id = id "
                         "WHERE model = ? AND family = ? AND winner_id IS NOT NULL "
                         "ORDER BY {}, stale, used_at DESC",
                         kProblemColumns, kProblemOrder));
    bound(query, provenance.kernel_hash, provenance.device.driver, provenance.device.compiler,
          device_model(provenance.device), family);
    std::vector<Winner> found;
    while (query.executeStep()) {
      Row row(query);
      Winner winner{.problem = row.problem(),
                    .config = row.text(),
                    .effort = parse_effort(row.text()),
                    .stale = row.integer() != 0};
      if (found.empty() || found.back().problem != winner.problem) found.push_back(std::move(winner));
    }
    return found;
  });
}

std::vector<StoredBucket> Database::buckets(const Provenance& provenance, const Problem& layer) const {
  return connection_->use([&](SQLite::Database& sql) {
    SQLite::Statement query(
        sql, fmt::format("SELECT {} FROM search_details CROSS JOIN buckets ON search_id = id "
                         "WHERE ({}) = (?,?,?,?,?,?) "
                         "AND (model, family, kernel_hash, driver, compiler) = (?,?,?,?,?) ORDER BY high",
                         kBucketColumns, kKeyColumns));
    bound_with_key(query, layer.key, device_model(provenance.device), layer.family, provenance.kernel_hash,
                   provenance.device.driver, provenance.device.compiler);
    std::vector<StoredBucket> found;
    while (query.executeStep()) found.push_back(Row(query).bucket());
    return found;
  });
}

std::string Database::constraints(const std::string& family, const std::string& kernel_hash) const {
  return connection_->use([&](SQLite::Database& sql) {
    SQLite::Statement query(sql, "SELECT text FROM constraints WHERE (family, kernel_hash) = (?,?)");
    return bound(query, family, kernel_hash).executeStep() ? Row(query).text() : std::string();
  });
}

std::vector<DeviceInfo> Database::devices() const {
  return connection_->use([](SQLite::Database& sql) {
    SQLite::Statement query(sql, fmt::format("SELECT {} FROM devices ORDER BY model", kDeviceColumns));
    std::vector<DeviceInfo> found;
    while (query.executeStep()) found.push_back(Row(query).device());
    return found;
  });
}

std::vector<std::string> Database::families() const {
  return connection_->use([](SQLite::Database& sql) {
    SQLite::Statement query(sql, "SELECT DISTINCT family FROM provenances ORDER BY family");
    std::vector<std::string> found;
    while (query.executeStep()) found.push_back(Row(query).text());
    return found;
  });
}

std::vector<Run> Database::runs() const {
  return connection_->use([](SQLite::Database& sql) {
    SQLite::Statement query(sql,
                            "SELECT provenance_id, problems, current_problems FROM ("
                            "SELECT provenance_id, count(*) AS problems, sum(latest_kernel AND newest) AS "
                            "current_problems FROM search_details GROUP BY provenance_id) "
                            "JOIN provenances ON id = provenance_id "
                            "ORDER BY model, family, used_at DESC, kernel_hash DESC, driver, compiler");
    std::vector<Run> found;
    if (!query.executeStep()) return found;
    // While that statement is open, others see the same snapshot.
    const auto provenances = read_provenances(sql);
    for (; query.hasRow(); query.executeStep()) {
      Row row(query);
      const StoredProvenance& stored = provenances.at(row.integer());
      found.push_back({stored.family, stored.provenance, stored.used_at, row.integer(), row.integer()});
    }
    return found;
  });
}

Tally Database::tally(const Run& run) const {
  return connection_->use([&](SQLite::Database& sql) {
    SQLite::Statement query(
        sql,
        "WITH chosen AS (SELECT s.id FROM searches s JOIN provenances p ON p.id = provenance_id "
        "WHERE (model, family, kernel_hash, driver, compiler) = (?,?,?,?,?)) "
        "SELECT (SELECT count(*) FROM chosen WHERE NOT EXISTS (SELECT 1 FROM standing_verdicts WHERE "
        "search_id = id AND effort != 'cut_short')), "
        "count(*), sum(status != 'ok') FROM measurements WHERE search_id IN chosen");
    const DeviceInfo& device = run.provenance.device;
    bound(query, device_model(device), run.family, run.provenance.kernel_hash, device.driver, device.compiler)
        .executeStep();
    Row row(query);
    return Tally{row.integer(), row.integer(), row.integer()};
  });
}

void Database::for_each(const Selection& selection, const Visitor& visit) const {
  connection_->use([&](SQLite::Database& sql) {
    SQLite::Statement query(sql, fmt::format("SELECT id, provenance_id, {} FROM search_details WHERE {} "
                                             "ORDER BY {}, model, family, used_at",
                                             kProblemColumns, selection_condition(selection), kProblemOrder));
    bound(query, selection.model, selection.family, selection.kernel_hash, selection.m, selection.n,
          selection.k);
    if (!query.executeStep()) return;
    const auto provenances = read_provenances(sql);
    ResultsReader reader(sql, selection.detail);
    for (; query.hasRow(); query.executeStep()) {
      Row row(query);
      const std::int64_t search = row.integer();
      const Provenance& provenance = provenances.at(row.integer()).provenance;
      visit(provenance, reader.read(search, row.problem()));
    }
  });
}

}  // namespace tilesweep
