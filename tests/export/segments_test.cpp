#include "export/segments.h"

#include <random>

#include "configs/validate/rules.h"
#include "helpers/testing.h"

using namespace tilesweep;

namespace {

Table written_table(const Segments& segments, const Bounds& bounds) {
  const std::string text =
      table_text(segments, {.format_version = 1, .bounds = bounds}, standard_bounds(), {});
  return {"file", parse_document(text), standard_bounds()};
}

std::vector<std::string> key_names(const Table& table) {
  std::vector<std::string> names;
  for (const Key& key : table.keys()) names.push_back(key.text());
  return names;
}

}  // namespace

TEST_CASE("neighbours that share a config share a key, and M_GEQ takes the large end") {
  Segments segments;
  for (const Bucket& bucket : buckets_of(standard_bounds())) {
    segments.push_back({bucket, {{"P", bucket.high <= 16 || bucket.low > 512}}});
  }
  const Table table = written_table(segments, standard_bounds());
  CHECK(key_names(table) == std::vector<std::string>{"M_LEQ_16", "M_LEQ_512", "M_GEQ_512", "any"});
  CHECK(table.meta().bounds.empty());
}

TEST_CASE("a hand-written M_GEQ key is written back with the standard bounds") {
  const Table old("file", parse_document(R"({"M_LEQ_8": {"P": 1}, "M_GEQ_4096": {"P": 2}, "any": {"P": 3}})"),
                  standard_bounds());
  const Table table = written_table(segments_of(old), standard_bounds());
  CHECK(key_names(table) == key_names(old));
  CHECK(table.meta().bounds.empty());
}

TEST_CASE("any segments are written as a clean table that gives every M its config") {
  std::mt19937 random(3);
  for (int round = 0; round < 400; ++round) {
    Segments segments;
    Bounds bounds;
    for (std::int64_t m = 1; m < 12; ++m) {
      if (random() % 2 == 0 || (m == 11 && bounds.empty())) bounds.push_back(m);
      if (m > 1 && random() % 4 != 0) continue;
      if (m > 1) segments.back().range.high = m - 1;
      segments.push_back({{m, kUnbounded}, {{"P", random() % 3}}, random() % 2 == 0});
    }
    const Table table = written_table(segments, bounds);
    CAPTURE(table.document().root.dump());
    std::vector<Finding> findings = table.faults();
    check_coverage(table, findings);
    REQUIRE(findings.empty());
    REQUIRE(table.document().root.contains("any"));
    const Segments read_back = segments_of(table);
    for (const auto& [range, given, read] : align_segments(segments, read_back)) {
      REQUIRE(given->config == read->config);
      REQUIRE(given->estimated == table.meta().is_estimated(range.low));
    }
  }
}
