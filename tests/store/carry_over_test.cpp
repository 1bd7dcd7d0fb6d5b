#include "helpers/testing.h"
#include "store/samples.h"

namespace tilesweep::samples {
namespace {

// Tiles from 100 up belong to the kernel that changes.
void carry_over_to(Database& database, const Provenance& provenance) {
  database.carry_over(provenance, shape(1).family,
                      [](const std::string& old_hash, const std::string& config) {
                        return old_hash == "k1" && config.size() < tile(100).size();
                      });
}

}  // namespace

TEST_CASE("when one kernel changes, only the searches that it could win are open again") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  finish(database, gpu(), shape(1), {timed(16, 1), timed(100, 2), failed(32, Status::wrong)});
  finish(database, gpu(), shape(2), {timed(16, 1), timed(100, 1.2)});
  finish(database, gpu(), shape(3), {timed(100, 1), timed(16, 2)});
  finish(database, gpu(), shape(4), {timed(16, 1), failed(100, Status::wrong)});
  carry_over_to(database, gpu("k2"));

  const ProblemResults clear = database.resume(gpu("k2"), shape(1));
  CHECK(clear.verdict.value().winner == tile(16));
  REQUIRE(clear.measurements.size() == 2);
  CHECK(clear.measurements[1].status == Status::wrong);
  for (const int m : {2, 3, 4}) {
    const ProblemResults open = database.resume(gpu("k2"), shape(m));
    CHECK_FALSE(open.verdict);
    CHECK((open.measurements.size() == 1 && open.measurements[0].config == tile(16)));
  }
  CHECK(select(database, {.stale = true}).size() == 4);
  CHECK_NOTHROW(database.check_integrity());
}

TEST_CASE("a bucket stays finished only if every search in it does") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  for (const int m : {9, 16, 32, 33}) finish(database, gpu(), shape(m), {timed(16, 1), timed(100, 2)});
  for (const int m : {17, 64}) finish(database, gpu(), shape(m), {timed(16, 1), timed(100, 1.1)});
  for (const int top : {16, 32, 64}) database.record(gpu(), shape(top), StoredBucket{top / 2 + 1, top, true});
  carry_over_to(database, gpu("k2"));
  const std::vector<StoredBucket> kept = database.buckets(gpu("k2"), shape(0));
  REQUIRE(kept.size() == 1);
  CHECK(std::tuple(kept[0].low, kept[0].high, kept[0].adaptive) == std::tuple(9, 16, true));
}

TEST_CASE("nothing is carried to another driver, over newer results, or if no kernel is as it was") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  finish(database, gpu(), shape(1), {timed(16, 1)});
  SECTION("another driver") {
    carry_over_to(database, gpu("k2", "590"));
    CHECK(database.runs().size() == 1);
  }
  SECTION("a second time") {
    carry_over_to(database, gpu("k2"));
    finish(database, gpu("k2"), shape(1), {timed(32, 0.5)});
    carry_over_to(database, gpu("k2"));
    CHECK(select(database).at(0).verdict.value().winner == tile(32));
  }
  SECTION("every kernel changed") {
    database.carry_over(gpu("k2"), shape(1).family,
                        [](const std::string&, const std::string&) { return false; });
    CHECK(database.runs().size() == 1);
    CHECK(select(database).size() == 1);
  }
}

}  // namespace tilesweep::samples
