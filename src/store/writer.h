// Internal to the store.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "store/connection.h"

namespace tilesweep {

// Adds rows inside one transaction, and decides between a new row and the one that is there. Each rule picks
// the greater under a total order, which is why merges commute and can be repeated.
class Writer {
 public:
  explicit Writer(SQLite::Database& sql);

  // The time of day, or just after the latest in the file if another host's clock ran ahead.
  std::int64_t next_time();

  // These return the row's ID.
  std::int64_t provenance(const Provenance& provenance, const std::string& family, std::int64_t used_at);
  std::int64_t search(std::int64_t provenance, const Problem& problem, std::int64_t used_at);
  std::int64_t config(const std::string& text);

  void device(const DeviceInfo& device, std::int64_t used_at);
  // `config` stands for `measurement.config`, and `winner` for `verdict.winner`.
  void measurement(std::int64_t search, std::int64_t config, const Measurement& measurement, std::int64_t at);
  void verdict(std::int64_t search, std::optional<std::int64_t> winner, const Verdict& verdict,
               std::int64_t at);
  void bucket(std::int64_t search, const StoredBucket& bucket);
  void constraints(const std::string& family, const std::string& kernel_hash, const std::string& text,
                   std::int64_t at);

 private:
  SQLite::Database* sql_;
  SQLite::Statement search_;
  SQLite::Statement find_config_;
  SQLite::Statement add_config_;
  SQLite::Statement measurement_;
  SQLite::Statement verdict_;
};

}  // namespace tilesweep
