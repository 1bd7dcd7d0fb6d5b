// Internal to the store: the columns that make up each record, and how to read them back.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "problem/columns.h"
#include "store/connection.h"

namespace tilesweep {

inline constexpr std::string_view kDeviceColumns =
    "name, backend, arch, sm_count, cache_bytes, memory_bytes, memory_gbps";
inline constexpr std::string_view kProblemColumns = "family, m, key";
// A key and the columns that repeat it, all of which the index of `searches` needs.
inline constexpr std::string_view kKeyColumns = "n, k, dtype, groups, bias, key";
inline constexpr std::string_view kProblemOrder = "n, k, m, dtype, groups, bias, key";
inline constexpr std::string_view kMeasurementColumns = "status, method, time_us, spread, samples, log";
inline constexpr std::string_view kBucketColumns = "low, high, adaptive";
inline constexpr std::string_view kVerdictColumns =
    "effort, winner_us, winner_spread, vendor, vendor_us, sm_clock_mhz, memory_clock_mhz, throttled, "
    "other_processes";

// As `bound`, with the values of kKeyColumns as the first parameters.
template <typename... Values>
SQLite::Statement& bound_with_key(SQLite::Statement& statement, const ProblemKey& key,
                                  const Values&... values) {
  const TableShape shape = table_shape(key);
  const ProblemVariant variant = problem_variant(key);
  return bound(statement, shape.n, shape.k, variant.dtype, variant.groups, variant.bias, key.text(),
               values...);
}

// Reads a statement's current row from left to right.
class Row {
 public:
  explicit Row(SQLite::Statement& statement) : statement_(&statement) {}

  std::int64_t integer() { return next().getInt64(); }
  double real() { return next().getDouble(); }
  std::string text() { return next().getString(); }
  std::optional<std::string> optional_text();

  DeviceInfo device();
  Problem problem();
  Measurement measurement();  // Without its config.
  Verdict verdict();          // Without its winner.
  StoredBucket bucket() { return {integer(), integer(), integer() != 0}; }

 private:
  SQLite::Column next() { return statement_->getColumn(column_++); }
  int small_integer() { return next().getInt(); }

  SQLite::Statement* statement_;
  int column_ = 0;
};

struct StoredProvenance {
  std::string family;
  std::int64_t used_at = 0;
  Provenance provenance;
};

// All of them, by ID. There are few.
std::map<std::int64_t, StoredProvenance> read_provenances(SQLite::Database& sql);

}  // namespace tilesweep
