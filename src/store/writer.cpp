#include "store/writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "store/rows.h"

namespace tilesweep {
namespace {

constexpr std::size_t kMaxLogBytes = 16384;

// An upsert that replaces `columns` if the new row is greater by `order`, in which {0} stands for a row.
std::string keep_greater(std::string_view table, std::string_view key, std::string_view columns,
                         std::string_view order) {
  const auto keys = std::ranges::count(key, ',') + 1;
  const std::vector<std::string_view> marks(keys + std::ranges::count(columns, ',') + 1, "?");
  std::string incoming = "excluded.";
  for (const char letter : columns)
    incoming += letter == ',' ? std::string(",excluded.") : std::string(1, letter);
  return fmt::format(
      "INSERT INTO {0} ({1}, {2}) VALUES ({3}) ON CONFLICT ({1}) DO UPDATE SET ({2}) = ({4}) "
      "WHERE ({5}) > ({6})",
      table, key, columns, fmt::join(marks, ","), incoming, fmt::format(fmt::runtime(order), "excluded"),
      fmt::format(fmt::runtime(order), table));
}

// A wrong result or a crash may show only now and then, so a later success proves nothing. The other failures
// can come from circumstances: a short time limit, a full disk, or a GPU with no memory free.
constexpr std::string_view kMeasurementOrder =
    "{0}.status = 'wrong', {0}.status = 'crash', {0}.measured_at, {0}.status, {0}.time_us, {0}.log";
// A quick search does not undo a thorough one.
constexpr std::string_view kVerdictOrder =
    "{0}.winner_id IS NOT NULL, {0}.effort = 'exhaustive', {0}.effort = 'searched', {0}.effort = "
    "'cut_short', "
    "{0}.decided_at, {0}.winner_us";

// The start of a log, as valid UTF-8: other programs' SQLite bindings refuse anything else.
std::string storable(const std::string& log) {
  if (log.empty()) return log;
  const nlohmann::json start = log.substr(0, kMaxLogBytes);
  return nlohmann::json::parse(start.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::int64_t returned_id(SQLite::Statement& statement) {
  statement.executeStep();
  const std::int64_t id = statement.getColumn(0).getInt64();
  statement.reset();
  return id;
}

}  // namespace

Writer::Writer(SQLite::Database& sql)
    : sql_(&sql),
      search_(sql,
              fmt::format("INSERT INTO searches ({}, m, provenance_id, used_at) VALUES (?,?,?,?,?,?,?,?,?) "
                          "ON CONFLICT DO UPDATE SET used_at = max(used_at, excluded.used_at) RETURNING id",
                          kKeyColumns)),
      find_config_(sql, "SELECT coalesce((SELECT id FROM configs WHERE config = ?), 0)"),
      add_config_(sql, "INSERT INTO configs (config) VALUES (?) RETURNING id"),
      measurement_(sql, keep_greater("measurements", "search_id, config_id",
                                     fmt::format("measured_at, {}", kMeasurementColumns), kMeasurementOrder)),
      verdict_(sql, keep_greater("verdicts", "search_id",
                                 fmt::format("winner_id, decided_at, {}", kVerdictColumns), kVerdictOrder)) {}

std::int64_t Writer::next_time() {
  const std::int64_t now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return std::max(now, sql_->execAndGet("SELECT max(used_at) FROM provenances").getInt64() + 1);
}

void Writer::device(const DeviceInfo& device, std::int64_t used_at) {
  SQLite::Statement upsert(*sql_, keep_greater("devices", "model", fmt::format("used_at, {}", kDeviceColumns),
                                               "{0}.used_at, {0}.name, {0}.memory_bytes"));
  bound(upsert, device_model(device), used_at, device.name, std::string(backend_name(device.backend)),
        device.arch, device.sm_count, device.cache_bytes, device.memory_bytes, device.memory_gbps)
      .exec();
}

std::int64_t Writer::provenance(const Provenance& provenance, const std::string& family,
                                std::int64_t used_at) {
  SQLite::Statement upsert(
      *sql_,
      "INSERT INTO provenances (model, family, kernel_hash, driver, compiler, used_at) VALUES (?,?,?,?,?,?) "
      "ON CONFLICT DO UPDATE SET used_at = max(used_at, excluded.used_at) RETURNING id");
  return returned_id(bound(upsert, device_model(provenance.device), family, provenance.kernel_hash,
                           provenance.device.driver, provenance.device.compiler, used_at));
}

std::int64_t Writer::search(std::int64_t provenance, const Problem& problem, std::int64_t used_at) {
  return returned_id(bound_with_key(search_, problem.key, problem.m, provenance, used_at));
}

std::int64_t Writer::config(const std::string& text) {
  const std::int64_t known = returned_id(bound(find_config_, text));
  return known != 0 ? known : returned_id(bound(add_config_, text));
}

void Writer::measurement(std::int64_t search, std::int64_t config, const Measurement& measurement,
                         std::int64_t at) {
  bound(measurement_, search, config, at, std::string(status_name(measurement.status)),
        std::string(method_name(measurement.method)), measurement.time_us, measurement.spread,
        measurement.samples, storable(measurement.log))
      .exec();
}

void Writer::verdict(std::int64_t search, std::optional<std::int64_t> winner, const Verdict& verdict,
                     std::int64_t at) {
  bound(verdict_, search, winner.value_or(0), at, std::string(effort_name(verdict.effort)), verdict.winner_us,
        verdict.winner_spread, verdict.vendor, verdict.vendor_us, verdict.sm_clock_mhz,
        verdict.memory_clock_mhz, verdict.throttled, verdict.other_processes);
  if (!winner) verdict_.bind(2);
  verdict_.exec();
}

void Writer::bucket(std::int64_t search, const StoredBucket& bucket) {
  SQLite::Statement insert(
      *sql_, fmt::format("INSERT OR IGNORE INTO buckets (search_id, {}) VALUES (?,?,?,?)", kBucketColumns));
  bound(insert, search, bucket.low, bucket.high, bucket.adaptive).exec();
}

void Writer::constraints(const std::string& family, const std::string& kernel_hash, const std::string& text,
                         std::int64_t at) {
  SQLite::Statement upsert(*sql_, keep_greater("constraints", "family, kernel_hash", "stated_at, text",
                                               "{0}.stated_at, {0}.text"));
  bound(upsert, family, kernel_hash, at, text).exec();
}

}  // namespace tilesweep
