// A user's constraints on M, which export knows only through the database.
#include "export/rig.h"

namespace tilesweep {
namespace {

void constrain(ExportRig& rig, const std::vector<int>& values, const std::string& constraint) {
  const nlohmann::json members{{"params", {{"P", values}}}, {"constraints", std::vector{constraint}}};
  rig.database().record_constraints("MINE", rig.provenance.kernel_hash, members.dump());
}

// In the layer's file and in the default one.
void require_at_every_m(const ExportRig& rig, const std::function<bool(std::int64_t m, int p)>& legal) {
  const ConfigTree tree(rig.root());
  std::vector<std::int64_t> sizes{8192, 8193, 20'001, 1'000'003};
  for (int m = 1; m < 300; ++m) sizes.push_back(m);
  for (const std::int64_t n : {256, 77}) {
    const auto is_illegal = [&](std::int64_t m) {
      return !legal(m, tree.lookup({"sm90", "MINE", {}, 0, m, n, 512})->config()["P"]);
    };
    CHECK(std::ranges::count_if(sizes, is_illegal) == 0);
  }
  CHECK(rig.findings().empty());
}

}  // namespace

TEST_CASE("a config that needs a multiple of rows serves no range") {
  ExportRig rig;
  constrain(rig, {4, 2, 1}, "M % P == 0");
  SECTION("the legal one was screened") { rig.tune(8, {{4, 1}, {2, 2}}, {{1, 4}}); }
  SECTION("the tree has it from before") {
    rig.put(kLayerFile, R"({"M_LEQ_4": {"P": 2}, "any": {"P": 4}})");
    rig.put("gemm/sm90-MINE.json", R"({"any": {"P": 4}})");
    rig.tune(8, {{4, 1}, {1, 4}});
  }
  SECTION("the legal one was never measured") { rig.tune(8, {{4, 1}}); }
  rig.run();
  require_at_every_m(rig, [](std::int64_t m, int p) { return m % p == 0; });
  for (const PlannedFile& file : rig.run().files) CHECK(file.action == PlannedFile::Action::keep);
}

TEST_CASE("a config keeps the buckets in which it is legal") {
  ExportRig rig;
  constrain(rig, {0, 20}, "P == 0 || M <= P");
  rig.tune(16, {{20, 1}, {0, 2}});
  rig.tune(18, {{20, 1}, {0, 2}});
  rig.run();
  require_at_every_m(rig, [](std::int64_t m, int p) { return p == 0 || m <= p; });
  CHECK(std::vector{rig.p_at(1), rig.p_at(16), rig.p_at(18)} == std::vector{20, 20, 0});
}

TEST_CASE("a bucket that no one config can serve is split where the constraint says") {
  ExportRig rig;
  constrain(rig, {0, 1}, "P == (M > 21)");
  rig.tune(4, {{0, 1}});
  rig.tune(30, {{1, 1}});
  rig.run();
  require_at_every_m(rig, [](std::int64_t m, int p) { return p == (m > 21 ? 1 : 0); });
}

TEST_CASE("a kernel whose configs alternate with M gets no table") {
  ExportRig rig;
  constrain(rig, {0, 1}, "M % 2 == P");
  rig.tune(4, {{0, 1}});
  const ExportPlan plan = rig.run();
  CHECK(plan.files.empty());
  CHECK_THAT(plan.warnings.at(0), mentions("MINE is left out"));
}

TEST_CASE("an M that the kernel does not take counts against no config, and is named") {
  ExportRig rig;
  constrain(rig, {8, 4}, "M % P == 0");
  rig.tune(16, {{8, 1}, {4, 2}});
  CHECK_THAT(rig.run().warnings.at(0), mentions("at 1x256x512"));
  require_at_every_m(rig, [](std::int64_t m, int p) { return m % 4 != 0 || m % p == 0; });
}

TEST_CASE("a constraint that was added later rules out an earlier winner") {
  ExportRig rig;
  rig.tune(16, {{8, 1}, {4, 2}});
  constrain(rig, {8, 4}, GENERATE("P < 8", "K % (P * 128) == 0"));
  rig.run();
  CHECK(rig.p_at(16) == 4);
}

}  // namespace tilesweep
