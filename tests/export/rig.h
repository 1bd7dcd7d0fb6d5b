#pragma once

#include <map>

#include "configs/tree.h"
#include "configs/validate/validate.h"
#include "export/export.h"
#include "export/kernel_rules.h"
#include "families/family.h"
#include "helpers/problems.h"
#include "helpers/products.h"
#include "helpers/testing.h"
#include "store/database.h"
#include "support/files.h"

namespace tilesweep {

inline constexpr const char* kLayerFile = "gemm/sm90-MINE-N=256-K=512.json";
inline constexpr double kWrong = -1;
inline constexpr double kTimedOut = -2;

// A database that tests fill, and the tree that it is exported to.
class ExportRig {
 public:
  Provenance provenance{{.backend = Backend::cuda,
                         .name = "Board",
                         .arch = "sm90",
                         .sm_count = 132,
                         .cache_bytes = 50 << 20,
                         .memory_bytes = std::int64_t{80} << 30,
                         .memory_gbps = 3000,
                         .driver = "1",
                         .compiler = "1"},
                        "hash"};
  Product problem{.family = "MINE", .n = 256, .k = 512};
  Effort effort = Effort::searched;

  // The quickest of `finalists` wins. Times are by the config's text, or by its one parameter P.
  void tune_texts(std::int64_t m, const std::map<std::string, double>& finalists,
                  const std::map<std::string, double>& screened = {}) {
    problem.m = m;
    std::vector<Measurement> measurements;
    Verdict verdict{.effort = effort};
    for (const auto& [config, us] : finalists) {
      const Status failure = us == kWrong ? Status::wrong : Status::timeout;
      measurements.push_back(
          {config, us > 0 ? Status::ok : failure, std::max(us, 0.0), 0, 9, Method::in_turn});
      if (us > 0 && (!verdict.winner || us < finalists.at(*verdict.winner))) verdict.winner = config;
    }
    for (const auto& [config, us] : screened) measurements.push_back({config, Status::ok, us, 0, 1});
    database_->record(provenance, problem, measurements);
    database_->record(provenance, problem, verdict);
  }
  void tune(std::int64_t m, const std::map<int, double>& finalists,
            const std::map<int, double>& screened = {}) {
    tune_texts(m, by_text(finalists), by_text(screened));
  }
  Database& database() { return *database_; }
  void forget() { database_.emplace(folder_ / std::to_string(++databases_), Access::tune); }

  ExportPlan run(ExportRequest request = {}) const {
    request.root = root();
    return export_tables(*database_, request);
  }
  TableChoice at(std::int64_t m, std::int64_t groups = 0) const {
    return ConfigTree(root())
        .lookup({"sm90", std::string(problem.family), {}, groups, m, problem.n, problem.k})
        .value();
  }
  int p_at(std::int64_t m, std::int64_t groups = 0) const { return at(m, groups).config().at("P"); }
  std::filesystem::path root() const { return folder_ / "tree"; }
  std::string text(const std::string& file) const { return read_file(root() / file, kMaxTableBytes); }
  void put(const std::string& file, const std::string& text) const {
    write_file_atomically(root() / file, text);
  }
  std::vector<Finding> findings() const { return validate_tables({root()}, check_bundled_kernels).findings; }

  ExportRig() { forget(); }

 private:
  static std::map<std::string, double> by_text(const std::map<int, double>& times) {
    std::map<std::string, double> texts;
    for (const auto& [p, us] : times) texts[nlohmann::json{{"P", p}}.dump()] = us;
    return texts;
  }

  ScratchFolder folder_;
  std::optional<Database> database_;
  int databases_ = 0;
};

inline const Family& use_bundled_family(ExportRig& rig) {
  const Family& family = family_named(kGemmA16W16);
  rig.problem.family = family.name;
  rig.provenance.kernel_hash = family.hash("sm90");
  return family;
}

}  // namespace tilesweep
