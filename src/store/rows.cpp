#include "store/rows.h"

#include <fmt/format.h>

namespace tilesweep {

std::optional<std::string> Row::optional_text() {
  const SQLite::Column value = next();
  return value.isNull() ? std::nullopt : std::optional(value.getString());
}

DeviceInfo Row::device() {
  DeviceInfo device;
  device.name = text();
  const std::string word = text();
  for (const Backend backend : {Backend::cuda, Backend::hip, Backend::cpu}) {
    if (backend_name(backend) == word) device.backend = backend;
  }
  device.arch = text();
  device.sm_count = small_integer();
  device.cache_bytes = integer();
  device.memory_bytes = integer();
  device.memory_gbps = real();
  return device;
}

Problem Row::problem() { return {.family = text(), .m = integer(), .key = ProblemKey::parse(text())}; }

Measurement Row::measurement() {
  Measurement measurement;
  measurement.status = parse_status(text());
  measurement.method = parse_method(text());
  measurement.time_us = real();
  measurement.spread = real();
  measurement.samples = small_integer();
  measurement.log = text();
  return measurement;
}

Verdict Row::verdict() {
  Verdict verdict;
  verdict.effort = parse_effort(text());
  verdict.winner_us = real();
  verdict.winner_spread = real();
  verdict.vendor = text();
  verdict.vendor_us = real();
  verdict.sm_clock_mhz = small_integer();
  verdict.memory_clock_mhz = small_integer();
  verdict.throttled = integer() != 0;
  verdict.other_processes = small_integer();
  return verdict;
}

std::map<std::int64_t, StoredProvenance> read_provenances(SQLite::Database& sql) {
  SQLite::Statement query(sql, fmt::format("SELECT id, family, p.used_at, {}, driver, compiler, kernel_hash "
                                           "FROM provenances p JOIN devices USING (model)",
                                           kDeviceColumns));
  std::map<std::int64_t, StoredProvenance> provenances;
  while (query.executeStep()) {
    Row row(query);
    StoredProvenance& stored = provenances[row.integer()];
    stored = {.family = row.text(), .used_at = row.integer(), .provenance = {.device = row.device()}};
    stored.provenance.device.driver = row.text();
    stored.provenance.device.compiler = row.text();
    stored.provenance.kernel_hash = row.text();
  }
  return provenances;
}

}  // namespace tilesweep
