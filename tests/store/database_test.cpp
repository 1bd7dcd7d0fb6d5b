#include "store/database.h"

#include <SQLiteCpp/SQLiteCpp.h>

#include "helpers/testing.h"
#include "store/samples.h"
#include "support/error.h"

namespace tilesweep::samples {

TEST_CASE("a search reads back as it was recorded") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  const Problem problem{"GEMM-'MINE", 3, ProblemKey::parse("N=5 K=7 dtype=fp16 groups=2 bias=true top_k=4")};
  CHECK(database.resume(gpu(), problem).measurements.empty());

  database.record(gpu(), problem,
                  std::vector{timed(16, 2.5), failed(32, Status::compile_error, "bad \xff byte")});
  CHECK_FALSE(database.resume(gpu(), problem).verdict);
  database.record(gpu(), problem,
                  Verdict{tile(16), Effort::exhaustive, "cuBLASLt", 3.5, 1980, 2619, true, 1});

  const ProblemResults results = database.resume(gpu(), problem);
  REQUIRE(results.measurements.size() == 2);
  CHECK(results.measurements[0].config == tile(16));
  CHECK(results.measurements[0].samples == 20);
  CHECK(results.measurements[1].status == Status::compile_error);
  CHECK(results.measurements[1].log == "bad \uFFFD byte");
  const Verdict verdict = results.verdict.value();
  CHECK(std::tuple(verdict.winner, verdict.effort, verdict.winner_us, verdict.winner_spread) ==
        std::tuple(tile(16), Effort::exhaustive, 2.5, 0.005));
  CHECK(std::tuple(verdict.vendor, verdict.vendor_us, verdict.sm_clock_mhz, verdict.memory_clock_mhz,
                   verdict.throttled,
                   verdict.other_processes) == std::tuple("cuBLASLt", 3.5, 1980, 2619, true, 1));
  CHECK(select(database).at(0).problem == problem);
  CHECK_THROWS_WITH(database.record(gpu(), problem, Verdict{tile(8)}), mentions("never measured"));
}

TEST_CASE("a lucky run hides neither a wrong result nor a crash") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  const Status status = GENERATE(Status::wrong, Status::crash, Status::timeout, Status::launch_error);
  finish(database, gpu(), shape(1), {timed(16, 2)});
  database.record(gpu(), shape(1), std::vector{failed(16, status)});
  CHECK_FALSE(database.resume(gpu(), shape(1)).verdict);
  CHECK(database.winners(gpu(), shape(1).family).empty());

  database.record(gpu(), shape(1), std::vector{timed(16, 3)});
  const bool lasting = status == Status::wrong || status == Status::crash;
  CHECK(database.resume(gpu(), shape(1)).measurements.at(0).status == (lasting ? status : Status::ok));
}

TEST_CASE("a device is known by its model") {
  Provenance twin = gpu();
  twin.device.name = "Renamed";
  twin.device.memory_bytes -= 400'000'000;
  Provenance larger = gpu();
  larger.device.name = "Test GPU Plus";
  larger.device.memory_bytes = 150'000'000'000;

  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  finish(database, gpu(), shape(1), {timed(16, 2)});
  CHECK(database.resume(twin, shape(1)).verdict);
  CHECK_FALSE(database.resume(larger, shape(1)).verdict);

  finish(database, larger, shape(1), {timed(16, 1)});
  const auto devices = database.devices();
  CHECK(device_model(choose_device(devices, "test gpu")) == "sm90-132sm-80gb");
  CHECK(device_model(choose_device(devices, "plus")) == "sm90-132sm-144gb");
  CHECK_THROWS_WITH(choose_device(devices, "sm90"), mentions("more than one"));
  CHECK_THROWS_WITH(choose_device(devices, ""), mentions("--device"));
  CHECK_THROWS_AS(choose_device(devices, "gfx942"), UsageError);
}

TEST_CASE("another kernel makes a family stale, and another driver only what it retunes") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  finish(database, gpu(), shape(1), {timed(16, 2)});
  finish(database, gpu(), shape(2), {timed(16, 2)});
  const auto visible = [&] {
    return SQLite::Database(folder / "a.db")
        .execAndGet("SELECT group_concat(m || ':' || time_us, ' ') FROM (SELECT * FROM results ORDER BY m)")
        .getString();
  };

  CHECK_FALSE(database.resume(gpu("k1", "590"), shape(1)).verdict);
  finish(database, gpu("k1", "590"), shape(1), {timed(32, 3)});
  CHECK(visible() == "1:3.0 2:2.0");
  const auto winners = database.winners(gpu("k1", "590"), shape(1).family);
  REQUIRE(winners.size() == 2);
  CHECK(std::tuple(winners[0].config, winners[0].stale, winners[1].stale) ==
        std::tuple(tile(32), false, true));

  finish(database, gpu("k2"), shape(1), {timed(16, 4)});
  CHECK(visible() == "1:4.0");
  CHECK(select(database, {.kernel_hash = "k1"}).size() == 2);
  CHECK(select(database, {.stale = true}).size() == 3);
  CHECK(database.runs().at(0).current_problems == 1);
  CHECK(database.runs().at(2).problems == 2);

  SECTION("restoring the kernel brings its results back") {
    CHECK(database.resume(gpu(), shape(1)).verdict);
    CHECK(visible() == "1:2.0 2:2.0");
  }
  SECTION("pruning deletes only the stale") {
    CHECK(database.prune() == 3);
    CHECK(visible() == "1:4.0");
    CHECK(database.runs().size() == 1);
    CHECK(database.prune() == 0);
  }
}

TEST_CASE("queries are ordered and read no more than is asked for") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  const std::vector problems{shape(9, 1, 1), shape(2, 1, 2), shape(3, 1, 2), shape(1, 2, 1)};
  for (const int i : {2, 3, 0, 1}) {
    finish(database, gpu(), problems[i],
           {timed(8, 1, Method::screened), timed(16, 2), timed(32, 3, Method::screened),
            failed(64, Status::wrong)});
  }
  const auto found = select(database);
  REQUIRE(found.size() == problems.size());
  for (std::size_t i = 0; i < found.size(); ++i) CHECK(found[i].problem == problems[i]);
  CHECK(found[0].measurements.size() == 3);
  CHECK(select(database, {.detail = Detail::all})[0].measurements.size() == 4);
  CHECK(select(database, {.detail = Detail::verdict})[0].measurements.empty());
  CHECK(select(database, {.n = 1, .k = 2}).size() == 2);
  CHECK(select(database, {.m = 3, .n = 1, .k = 2}).size() == 1);
  CHECK(select(database, {.family = "OTHER"}).empty());
}

}  // namespace tilesweep::samples
