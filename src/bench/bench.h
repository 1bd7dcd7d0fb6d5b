// Times the library's calls beside the vendor's.
#pragma once

#include <deque>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "families/vendor.h"
#include "harness/testbed.h"
#include "runtime/selector.h"

namespace tilesweep {

struct BenchRow {
  Problem problem;
  nlohmann::json choice;  // From tilesweep_explain_gemm.
  std::string failure;    // Why there is no time: a wrong result, or a call that was refused.
  Timing ours;
  bool from_vendor = false;      // The library launched the vendor's kernel.
  std::optional<Timing> vendor;  // Its best algorithm that gave a right result.

  std::vector<Timing> others;  // For each of BenchSettings::other_tables.

  std::optional<double> speedup() const {
    return vendor ? std::optional(vendor->us / ours.us) : std::nullopt;
  }
};

struct BenchSettings {
  // How many of the vendor's algorithms to try. 0 is as many as the operation says it takes.
  int vendor_algorithms = 0;
  double seconds = 0.1;    // For each problem.
  bool sustained = false;  // Each side runs on its own for `seconds`, and not in turn with the others.
  // Trees whose configs are timed in the same rounds. Where one has no table, the cost model chooses.
  std::vector<std::string> other_tables;
};

// Throws UsageError if the C interface cannot call the family.
void require_entry_point(const Family& family);

// `count` values of M from 1 to 16,384, ascending. They are log-uniform, with one from each of `count` equal
// parts of that scale, and depend only on the seed and the layer's N and K.
std::vector<std::int64_t> draw_sizes(const Problem& layer, int count, std::uint32_t seed);

class Bench {
 public:
  Bench(Device& device, const BenchSettings& settings);

  // Compiles what the problems need, on all cores.
  void compile_for(const std::vector<Problem>& problems);
  // Both sides are verified before they are timed. Throws only if the device or a table is unusable.
  BenchRow measure(const Problem& problem);

 private:
  std::vector<std::unique_ptr<Plan>> vendor_finalists(Testbed& testbed, const Operation& operation,
                                                      const Call& call);

  Harness harness_;
  TestDataCache test_data_{harness_};
  BenchSettings settings_;
  std::deque<Selector> others_;
};

}  // namespace tilesweep
