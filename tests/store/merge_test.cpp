#include <SQLiteCpp/SQLiteCpp.h>

#include <algorithm>
#include <random>

#include "helpers/testing.h"
#include "store/samples.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::samples {
namespace {

// All that a database says, without its row IDs.
std::vector<std::string> contents(const std::filesystem::path& path) {
  SQLite::Database sql(path);
  SQLite::Statement query(
      sql,
      "SELECT json_array(device, kernel_hash, driver, m, used_at, latest_kernel, newest, config, "
      "status, time_us, measured_at, winner, effort, winner_us, decided_at) "
      "FROM search_details s JOIN measurements r ON r.search_id = s.id "
      "JOIN configs c ON c.id = config_id "
      "LEFT JOIN standing_verdicts v ON v.search_id = s.id ORDER BY 1");
  std::vector<std::string> rows;
  while (query.executeStep()) rows.push_back(query.getColumn(0).getString());
  return rows;
}

}  // namespace

TEST_CASE("merging depends neither on order, nor on grouping, nor on repeats") {
  std::mt19937 random(GENERATE(1, 2, 3));
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const ScratchFolder folder;
  // More than the ten that SQLite can attach.
  std::vector<std::filesystem::path> sources;
  std::vector<Database> open;
  for (int i = 0; i < 12; ++i)
    open.emplace_back(sources.emplace_back(folder / std::to_string(i)), Access::tune);
  for (int step = 0; step < 150; ++step) {
    Provenance provenance = gpu(std::to_string(below(2)), std::to_string(below(2)));
    provenance.device.name = std::to_string(below(3));
    finish(open.at(below(12)), provenance, shape(1 + below(4)),
           {timed(below(20), 1 + below(9)), failed(below(40), static_cast<Status>(1 + below(5)))},
           static_cast<Effort>(below(4)));
  }
  open.clear();

  Database(folder / "forward", Access::maintain).merge(sources);
  const auto expected = contents(folder / "forward");
  CHECK(expected.size() > 100);

  std::ranges::shuffle(sources, random);
  Database(sources[0], Access::maintain).merge(std::span(sources).first(6));
  Database(sources[6], Access::maintain).merge(std::span(sources).last(6));
  Database(sources[6], Access::maintain).merge(std::span(sources).first(1));
  CHECK(contents(sources[6]) == expected);
  Database(sources[6], Access::maintain).merge(sources);
  CHECK(contents(sources[6]) == expected);
}

TEST_CASE("a merge keeps failures and thorough verdicts") {
  const ScratchFolder folder;
  Database older(folder / "older", Access::tune);
  Database newer(folder / "newer", Access::tune);
  older.record(gpu(), shape(1), std::vector{failed(16, Status::wrong)});
  finish(older, gpu(), shape(2), {timed(16, 1)}, Effort::exhaustive);
  finish(newer, gpu(), shape(1), {timed(16, 1)});
  finish(newer, gpu(), shape(2), {timed(32, 2)}, Effort::cut_short);
  newer.merge(std::vector{folder / "older"});
  const auto merged = select(newer);
  CHECK(merged.at(0).measurements.at(0).status == Status::wrong);
  CHECK_FALSE(merged.at(0).verdict);
  CHECK(merged.at(1).verdict.value().winner == tile(16));
}

TEST_CASE("a merge that meets a bad source changes nothing") {
  const ScratchFolder folder;
  {
    Database good(folder / "good", Access::tune);
    finish(good, gpu(), shape(1), {timed(16, 1)});
  }
  write_file_atomically(folder / "bad", read_file(folder / "good", 1 << 20).substr(0, 10000));
  Database target(folder / "target", Access::maintain);
  CHECK_THROWS_WITH(target.merge(std::vector{folder / "good", folder / "bad"}), mentions("bad is damaged"));
  CHECK(select(target).empty());
}

TEST_CASE("a kernel's latest constraints survive a merge in either order, and go with its results") {
  const ScratchFolder folder;
  for (const std::string name : {"older", "newer"}) {
    Database database(folder / name, Access::tune);
    finish(database, gpu(), shape(1), {timed(16, 1)});
    database.record_constraints(shape(1).family, "k1", name);
  }
  std::vector sources{folder / "older", folder / "newer"};
  if (GENERATE(true, false)) std::ranges::reverse(sources);
  Database target(folder / "target", Access::maintain);
  target.merge(sources);
  CHECK(target.constraints(shape(1).family, "k1") == "newer");
  finish(target, gpu("k2"), shape(1), {timed(16, 1)});
  target.prune();
  CHECK(target.constraints(shape(1).family, "k1").empty());
}

}  // namespace tilesweep::samples
