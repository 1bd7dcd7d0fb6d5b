// What an export must not lose, and must not claim.
#include <thread>

#include "export/export_preview.h"
#include "export/rig.h"

namespace tilesweep {

TEST_CASE("exports into one tree at once lose nothing") {
  const ScratchFolder folder;
  std::array<ExportRig, 4> rigs;
  for (int i = 0; i < 4; ++i) rigs.at(i).tune(16 << i, {{i, 1}});
  for (int round = 0; round < 5; ++round) {
    const std::filesystem::path root = folder / std::to_string(round) / "tree";
    {
      std::vector<std::jthread> threads;
      for (ExportRig& rig : rigs)
        threads.emplace_back([&] { export_tables(rig.database(), {.root = root}); });
    }
    for (int i = 0; i < 4; ++i) {
      const TableChoice choice = ConfigTree(root).lookup({"sm90", "MINE", {}, 0, 16 << i, 256, 512}).value();
      CHECK((choice.config()["P"] == i && !choice.estimated));
    }
    CHECK(std::distance(std::filesystem::directory_iterator(root), {}) == 1);
  }
}

TEST_CASE("what a killed export left is removed, though nothing changes") {
  ExportRig rig;
  rig.tune(1, {{1, 1}});
  rig.run();
  const std::array<std::string, 3> left{"gemm/sm90-MINE.json.0123456789abcdef.tmp",
                                        "sm90/triton/gemm/other/DEFAULT.json.00000000ffffffff.tmp",
                                        ".tilesweep.lock"};
  for (const std::string& file : left) rig.put(file, "");
  rig.put("gemm/mine.tmp", "");
  rig.run();
  for (const std::string& file : left) CHECK_FALSE(is_present(rig.root() / file));
  CHECK(is_present(rig.root() / "gemm/mine.tmp"));
}

TEST_CASE("a note stays for as long as its config does") {
  ExportRig rig;
  rig.tune(4, {{1, 1}});
  rig.tune(16, {{2, 1}});
  rig.tune(512, {{3, 1}});
  rig.run();
  nlohmann::json table = nlohmann::json::parse(rig.text(kLayerFile));
  for (auto& [key, value] : table.items()) value["_why"] = key;
  rig.put(kLayerFile, table.dump());
  rig.run();
  CHECK(nlohmann::json::parse(rig.text(kLayerFile)) == table);
  CHECK(rig.run().files.back().action == PlannedFile::Action::keep);

  rig.tune(16, {{2, 1}, {5, 0.5}});
  rig.run();
  CHECK(rig.at(16).config() == nlohmann::json{{"P", 5}});
  CHECK(rig.at(4).config().contains("_why"));
}

TEST_CASE("a search that was cut short is an estimate, and replaces no finished one") {
  ExportRig rig;
  rig.tune(16, {{1, 1}});
  rig.run();
  rig.forget();
  rig.effort = Effort::cut_short;
  rig.tune(16, {{2, 1}});
  rig.tune(64, {{3, 1}});
  CHECK_THAT(rig.run().warnings.at(0), mentions("2 search(es) were cut short"));
  CHECK((rig.p_at(16) == 1 && !rig.at(16).estimated));
  CHECK((rig.p_at(64) == 3 && rig.at(64).estimated));
  rig.effort = Effort::searched;
  rig.tune(64, {{3, 1}});
  rig.run();
  CHECK_FALSE(rig.at(64).estimated);
}

TEST_CASE("beside a wrong winner, a config that was checked across the bucket beats one that was not") {
  ExportRig rig;
  rig.tune(1, {{1, kWrong}, {2, 1}});
  rig.tune(17, {{1, 10}, {2, 40}});
  rig.tune(32, {{1, 10}, {2, 40}, {3, 41}});
  rig.run();
  CHECK(rig.p_at(17) == 2);
}

TEST_CASE("the preview says what an export writes in place of a winner, and why") {
  ExportRig rig;
  rig.tune(4, {{4, 1}, {1, 2}});
  rig.tune(17, {{1, 10}, {2, 20}, {3, 11}, {4, kWrong}});
  rig.tune(32, {{1, 40}, {2, 20}, {3, 22}});
  rig.tune(64, {{2, 1}});
  rig.run();
  ExportPreview preview(rig.database(), rig.provenance, "MINE");
  const auto departure = [&](std::int64_t m, int winner) {
    return preview.departure(with_m(rig.problem, m), nlohmann::json{{"P", winner}}.dump());
  };
  CHECK(departure(4, 4).value().config == rig.at(4).config().dump());
  CHECK(departure(4, 4).value().reason == "is wrong at 17x256x512");
  CHECK(departure(32, 2).value().config == rig.at(32).config().dump());
  CHECK(departure(32, 2).value().reason == "loses more over M = 17..32");
  CHECK_FALSE(departure(64, 2));
}

}  // namespace tilesweep
