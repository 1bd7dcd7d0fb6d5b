#include <random>

#include "export/rig.h"
#include "helpers/products.h"
#include "support/error.h"

using namespace tilesweep;

TEST_CASE("a bucket gets the config that loses least over it, though it wins nowhere") {
  ExportRig rig;
  if (GENERATE(true, false)) {
    rig.tune(17, {{1, 10}, {2, 20}, {3, 11}});
    rig.tune(32, {{1, 40}, {2, 20}, {3, 22}});
  } else {
    rig.tune(17, {{1, 10}}, {{2, 20}, {3, 11}});
    rig.tune(32, {{2, 20}}, {{1, 40}, {3, 22}});
  }
  rig.run();
  CHECK(rig.p_at(20) == 3);
}

TEST_CASE("a lone point gives its winner, whatever a screened time says") {
  ExportRig rig;
  rig.tune(20, {{5, 10}, {2, 10.1}}, {{1, 8}});
  rig.run();
  CHECK(rig.p_at(20) == 5);
}

TEST_CASE("a wrong config is banned at every M, and a timeout only in its bucket") {
  ExportRig rig;
  rig.tune(1, {{1, 5}, {2, 6}, {3, 7}});
  rig.problem.dtype = DType::fp16;
  rig.tune(500, {{1, kWrong}, {2, 1}, {3, 9}});
  rig.tune(512, {{2, kTimedOut}, {3, 9}});
  rig.run();
  CHECK(rig.p_at(1) == 2);
  CHECK(rig.p_at(512) == 3);
}

TEST_CASE("a layer with no winner gets no file") {
  ExportRig rig;
  rig.tune(1, {{1, kWrong}});
  CHECK(rig.run().files.empty());
  rig.problem.n = 8;
  rig.tune(1, {{1, 1}, {2, 2}});
  CHECK_THAT(rig.run().warnings.at(0), mentions("1 problem(s) with an unfinished search or no right config"));
  rig.problem.n = 256;
  CHECK_FALSE(rig.at(1).specialised);
  CHECK(rig.p_at(1) == 2);
}

TEST_CASE("unmeasured buckets of a user's kernel take the nearest measured one's config") {
  ExportRig rig;
  rig.tune(4, {{1, 1}});
  rig.tune(512, {{2, 1}});
  const Layout layout = GENERATE(Layout::flat, Layout::nested);
  rig.run({.layout = layout});
  CHECK(rig.at(4).set.layout == layout);
  CHECK(std::vector{rig.p_at(1), rig.p_at(16), rig.p_at(128), rig.p_at(99999)} == std::vector{1, 1, 2, 2});
  CHECK((rig.at(1).estimated && !rig.at(2).estimated && !rig.at(257).estimated && rig.at(513).estimated));
  CHECK(rig.findings().empty());
  for (const PlannedFile& file : rig.run().files) CHECK(file.action == PlannedFile::Action::keep);
}

TEST_CASE("a partial export changes only the buckets that it measured") {
  ExportRig rig;
  rig.put(kLayerFile, R"({"_note": "mine", "M_LEQ_8": {"P": 7}, "M_GEQ_64": {"P": 8}, "any": {"P": 9}})");
  std::vector<int> expected(300, 8);
  std::fill_n(expected.begin(), 64, 9);
  std::fill_n(expected.begin(), 9, 7);
  std::mt19937 random(5);
  for (int round = 0; round < 12; ++round) {
    const Bounds bounds = round % 3 == 2 ? Bounds{10, 64, 100} : standard_bounds();
    const int m = (1 << (random() % 8)) + static_cast<int>(random() % 2);
    const int p = static_cast<int>(random() % 3);
    rig.forget();
    rig.tune(m, {{p, 1}});
    rig.run({.bounds = bounds});
    const Bucket bucket = buckets_of(bounds)[bucket_index(bounds, m)];
    const ConfigTree tree(rig.root());
    for (int probe = 1; probe < 300; ++probe) {
      if (bucket.holds(probe)) expected[probe] = p;
      REQUIRE(tree.lookup({"sm90", "MINE", {}, 0, probe, 256, 512})->config()["P"] == expected[probe]);
    }
    REQUIRE(rig.findings().empty());
  }
  CHECK_THAT(rig.text(kLayerFile), mentions(R"("_note": "mine")"));
}

TEST_CASE("an update says which M changed, and drops a kept config that has since been wrong") {
  ExportRig rig;
  rig.tune(1, {{1, 1}});
  rig.tune(16, {{2, 1}});
  rig.run();
  rig.forget();
  rig.tune(4096, {{1, kWrong}, {2, 1}});
  const ExportPlan plan = rig.run();
  REQUIRE(plan.files.back().changes.size() == 1);
  const RangeChange& change = plan.files.back().changes[0];
  CHECK(change.range == Bucket{1, 4});
  CHECK(change.before + change.after == R"({"P":1}{"P":2})");
  CHECK(rig.at(1).estimated);
}

TEST_CASE("results under another kernel or compiler are left out and reported") {
  ExportRig rig;
  rig.tune(1, {{1, 1}});
  rig.tune(16, {{1, 1}});
  (GENERATE(true, false) ? rig.provenance.kernel_hash : rig.provenance.device.compiler) = "2";
  rig.tune(16, {{2, 1}});
  CHECK_THAT(rig.run().warnings.at(0), mentions("1 stale problem(s), such as 1x256x512"));
  CHECK(rig.p_at(1) == 2);
}

TEST_CASE("buckets kept from an older kernel are marked and reported") {
  ExportRig rig;
  rig.tune(1, {{1, 1}});
  rig.run();
  rig.forget();
  rig.provenance.kernel_hash = "2";
  rig.tune(16, {{2, 1}});
  CHECK_THAT(rig.run().warnings.at(0), mentions("keeps buckets from another kernel"));
  CHECK((rig.p_at(1) == 1 && rig.at(1).estimated));
}

TEST_CASE("a renamed device is the same device, but another SM count needs a choice") {
  ExportRig rig;
  rig.tune(1, {{1, 1}});
  rig.provenance.device.name = "Renamed";
  rig.tune(16, {{2, 1}});
  CHECK(rig.run().warnings.empty());
  CHECK((rig.p_at(1) == 1 && rig.at(1).meta().device == "Renamed"));
  rig.provenance.device.name = "Smaller";
  rig.provenance.device.sm_count = 114;
  rig.tune(1, {{3, 1}});
  CHECK_THROWS_WITH(rig.run(), mentions("--device"));
  rig.run({.device = "smaller"});
  CHECK((rig.p_at(1) == 3 && rig.at(1).meta().sm_count == 114 && rig.at(16).estimated));
}

TEST_CASE("each group count gets a file once there are several") {
  ExportRig rig;
  rig.problem.groups = 8;
  rig.tune(16, {{1, 10}, {2, 30}, {3, 11}});
  CHECK(rig.run().files.size() == 2);
  rig.problem.groups = 32;
  rig.tune(16, {{1, 30}, {2, 10}, {3, 11}});
  rig.run();
  CHECK(std::vector{rig.p_at(16, 8), rig.p_at(16, 32), rig.p_at(16, 4)} == std::vector{1, 2, 3});
  rig.forget();
  rig.tune(16, {{4, 1}});
  rig.run();
  CHECK(std::vector{rig.p_at(16, 8), rig.p_at(16, 32)} == std::vector{1, 4});
}

TEST_CASE("nothing is written over a broken table, or under a name that no loader opens") {
  ExportRig rig;
  rig.tune(1, {{1, 1}});
  SECTION("broken") { rig.put(kLayerFile, R"({"any": {"P": 1},})"); }
  SECTION("misnamed") {
    rig.problem.family = "Z/../../x";
    rig.tune(1, {{1, 1}});
  }
  CHECK_THROWS_AS(rig.run(), UsageError);
  CHECK_FALSE(is_present(rig.root() / "gemm/sm90-MINE.json"));
}

TEST_CASE("a bundled family's gaps get the cost model's pick, unless that was wrong") {
  ExportRig rig;
  const Family& family = use_bundled_family(rig);
  const auto pick_at = [&](std::int64_t m) {
    return family.best_estimate(dense_call({.m = m, .n = 256, .k = 512}), rig.provenance.device);
  };
  const Config winner = family.default_config(512, "sm90");
  REQUIRE(pick_at(1) != pick_at(8192));
  rig.tune_texts(512, {{winner.text(), 1}, {pick_at(8192).text(), kWrong}});
  rig.run();
  CHECK((rig.at(1).config() == pick_at(1).to_json() && rig.at(1).estimated));
  CHECK((rig.at(512).config() == winner.to_json() && !rig.at(512).estimated));
  CHECK(rig.at(8192).config() == winner.to_json());
  CHECK(rig.findings().empty());
  rig.problem.n = 1;
  CHECK(rig.at(16).config() == family.default_config(16, "sm90").to_json());
}

TEST_CASE("a bundled family's results are stale once its kernel changes") {
  ExportRig rig;
  const Family& family = use_bundled_family(rig);
  rig.provenance.kernel_hash = "old";
  rig.tune_texts(1, {{family.default_config(1, "sm90").text(), 1}});
  const ExportPlan plan = rig.run();
  CHECK(plan.files.empty());
  CHECK_THAT(plan.warnings.at(0), mentions("stale"));
}

TEST_CASE("a valid default file is kept, and AITER's is not taken for ours") {
  ExportRig rig;
  const Family& family = use_bundled_family(rig);
  const std::string config = family.default_config(1, "sm90").text();
  rig.tune_texts(1, {{config, 1}});
  rig.put("gemm/sm90-GEMM-A16W16.json", R"({"any": )" + config + "}");
  CHECK(rig.run().files.front().action == PlannedFile::Action::keep);

  const Table aiters("file", parse_document(R"({"any": {"kpack": 1}})"), standard_bounds());
  CHECK_FALSE(check_bundled_kernels(aiters, {.set = {Layout::flat, "gfx942", {}, family.name}}));
}

TEST_CASE("the validator knows our kernels") {
  ExportRig rig;
  nlohmann::json config = family_named(kGemmA16W16).default_config(4096, "sm90").to_json();
  std::string file = "sm90/triton/gemm/gemm_a16w16/DEFAULT.json";
  nlohmann::json meta{{"format_version", 1}};
  std::string expected = "illegal-config";
  SECTION("misspelt") { config["num_stage"] = 2; }
  SECTION("out of range") { config["BLOCK_SIZE_M"] = 7; }
  SECTION("for another architecture") { file = "gemm/cpu-GEMM-A16W16.json"; }
  SECTION("stale") {
    meta["kernel_hash"] = "old";
    expected = "stale-kernel";
  }
  SECTION("misnamed") {
    file = GENERATE("gemm/sm90-GEMM-A16W61.json", "gemm/sm90-gemm-a16w16.json");
    expected = "unopened-file";
  }
  rig.put(file, nlohmann::json{{"_meta", meta}, {"any", config}}.dump());
  const std::vector<Finding> findings = rig.findings();
  REQUIRE(findings.size() == 1);
  CHECK(findings[0].rule == expected);
}
