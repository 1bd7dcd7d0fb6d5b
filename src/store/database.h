#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/records.h"

namespace tilesweep {

class Connection;

enum class Access : std::uint8_t {
  read,      // The file must exist, and its contents never change.
  maintain,  // For a few large transactions. Creates the file if need be.
  tune,      // For many small transactions, beside other processes. Creates the file if need be.
};

// The config that won a problem.
struct Winner {
  Problem problem;
  std::string config;  // Config::text()
  Effort effort = Effort::searched;
  bool stale = false;  // It won under another driver, compiler or kernel hash.
};

// All that one family stored under one provenance.
struct Run {
  std::string family;
  Provenance provenance;
  std::int64_t used_at = 0;  // When it was last tuned, in microseconds since 1970.
  std::int64_t problems = 0;
  std::int64_t current_problems = 0;  // Those that the `results` view shows. The rest are stale.
};

// How much a run holds.
struct Tally {
  std::int64_t unfinished_problems = 0;  // Those that were cut short too.
  std::int64_t measurements = 0;
  std::int64_t failures = 0;
};

// Which measurements a query reads.
enum class Detail : std::uint8_t {
  verdict,   // None.
  decisive,  // The winner, those timed in turn, and the failures without their logs.
  all,
};

// Which problems a query reads. An empty or zero field selects everything.
struct Selection {
  std::string model;  // device_model()
  std::string family;
  // If empty, the hash that was last tuned on each device. Of a problem's searches under that hash, which
  // differ in driver or compiler, the newest is read.
  std::string kernel_hash;
  std::int64_t m = 0;
  std::int64_t n = 0;  // As in TableShape.
  std::int64_t k = 0;
  Detail detail = Detail::decisive;
  bool stale = false;  // Read the stale searches instead, each problem's oldest first.
};

// A database of measurements; docs/database.md describes the file. Threads may share one object.
//
// A file that is missing, damaged, foreign or too new gives UsageError, and any other failure Error. Each
// call is one transaction: it takes effect whole or not at all, even under SIGKILL.
class Database {
 public:
  Database(const std::filesystem::path& path, Access access);
  Database(Database&&) noexcept;
  Database& operator=(Database&&) noexcept;
  ~Database();

  // What is stored about the problem under exactly this provenance, which may be nothing. If those results
  // were stale, as after a kernel is edited and then restored, they become the current ones again.
  ProblemResults resume(const Provenance& provenance, const Problem& problem);
  // One winner for each problem of the family on this model of device: that of this provenance, or else the
  // newest stale one. It reads every problem, so call it once a run.
  std::vector<Winner> winners(const Provenance& provenance, const std::string& family) const;
  // A measurement replaces that of the same config, but `wrong` and `crash` are never taken back.
  void record(const Provenance& provenance, const Problem& problem,
              std::span<const Measurement> measurements);
  // Replaces the verdict. The winner's measurement must have been recorded.
  void record(const Provenance& provenance, const Problem& problem, const Verdict& verdict);
  void record(const Provenance& provenance, const Problem& top, const StoredBucket& bucket);
  // Those of every M of the layer, under exactly this provenance.
  std::vector<StoredBucket> buckets(const Provenance& provenance, const Problem& layer) const;
  // ShapeConstraints::text() of a user's kernel, as last recorded, or empty.
  std::string constraints(const std::string& family, const std::string& kernel_hash) const;
  void record_constraints(const std::string& family, const std::string& kernel_hash, const std::string& text);
  // Before the first tuning with a family's new hash, copies what still holds from the last: the measurements
  // that `holds(old hash, config)` accepts, and the verdicts that the others were not close to.
  using StillHolds = std::function<bool(const std::string& old_hash, const std::string& config)>;
  void carry_over(const Provenance& provenance, const std::string& family, const StillHolds& holds);

  // One for each model, under the name that it had last. `id`, `uuid`, `driver` and `compiler` are empty.
  std::vector<DeviceInfo> devices() const;
  std::vector<std::string> families() const;
  // Ordered by model and family, and then newest first.
  std::vector<Run> runs() const;
  // Reads all of the run's measurements.
  Tally tally(const Run& run) const;
  // Streams the selected problems from one snapshot, ordered by N, K and M, and then by the rest of
  // the key. Measurements come in no particular order.
  using Visitor = std::function<void(const Provenance&, const ProblemResults&)>;
  void for_each(const Selection& selection, const Visitor& visit) const;

  // Reads the whole file, and throws UsageError if any of it is damaged. Other calls notice only some damage.
  void check_integrity() const;
  // Adds the contents of other databases, whose integrity should have been checked. Neither their order nor a
  // repeat changes the outcome.
  void merge(std::span<const std::filesystem::path> sources);
  // Deletes the stale searches, shrinks the file, and returns how many there were.
  std::int64_t prune();

 private:
  std::unique_ptr<Connection> connection_;
};

}  // namespace tilesweep
