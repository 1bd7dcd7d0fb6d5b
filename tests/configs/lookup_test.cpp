#include <random>
#include <set>

#include "configs/tree.h"
#include "helpers/testing.h"
#include "support/error.h"
#include "support/files.h"

using namespace tilesweep;

namespace {

class LookupTree {
 public:
  void put(const std::string& file, const std::string& text = R"({"any": {"P": 1}})") const {
    write_file_atomically(folder_ / file, text, Durability::unsynced);
  }
  std::optional<TableChoice> find(TableQuery query, OnFault on_fault = OnFault::refuse) const {
    query.arch = "gfx950";
    query.family = "MY-GEMM";
    return ConfigTree(folder_.path(), on_fault).lookup(query);
  }
  const std::filesystem::path& root() const { return folder_.path(); }

 private:
  ScratchFolder folder_;
};

constexpr const char* kFlatDefault = "gemm/gfx950-MY-GEMM.json";

// The format's definition, which walks the bounds and not the keys.
std::string key_by_walking(const std::set<std::string>& keys, const Bounds& bounds, std::int64_t m) {
  for (const std::int64_t bound : bounds) {
    std::string key = "M_LEQ_" + std::to_string(bound);
    if (m <= bound && keys.contains(key)) return key;
  }
  for (auto bound = bounds.rbegin(); bound != bounds.rend(); ++bound) {
    std::string key = "M_GEQ_" + std::to_string(*bound);
    if (m >= *bound && keys.contains(key)) return key;
  }
  return keys.contains("any") ? "any" : "";
}

}  // namespace

TEST_CASE("buckets divide every M between them") {
  const std::vector<Bucket> buckets = buckets_of(standard_bounds());
  CHECK(buckets[1] == Bucket{2, 4});
  CHECK(buckets.back().top() == 16384);
  for (std::int64_t m = 1; m < 9000; ++m) REQUIRE(buckets[bucket_index(standard_bounds(), m)].holds(m));
}

TEST_CASE("a key has one spelling") {
  for (const char* text : {"any", "M_LEQ_16", "M_GEQ_4096"}) CHECK(Key::parse(text)->text() == text);
  for (const char* text : {"", "Any", "M_LEQ_", "M_LEQ_016", "M_LEQ_-1", "M_LEQ_16 ", "m_leq_16", "M_XEQ_16",
                           "M_LEQ_99999999999999999999"}) {
    CHECK_FALSE(Key::parse(text));
  }
}

TEST_CASE("keys and spans agree with a walk over the bounds") {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Bounds bounds;
    std::vector<Key> keys;
    for (int bound = 1; bound < 20; ++bound) {
      if (random() % 2 == 0) bounds.push_back(bound);
      if (random() % 8 == 0) keys.push_back({Key::Kind::leq, bound});
      if (random() % 6 == 0) keys.push_back({Key::Kind::geq, bound});
    }
    if (random() % 2 == 0) keys.emplace_back();
    std::shuffle(keys.begin(), keys.end(), random);
    std::set<std::string> names;
    for (const Key& key : keys) names.insert(key.text());

    std::int64_t m = 1;
    for (const Span& span : spans_of(keys, bounds)) {
      REQUIRE(span.range.low == m);
      for (; m <= std::min<std::int64_t>(span.range.high, 25); ++m) {
        REQUIRE(serving_key(keys, bounds, m) == span.key);
        REQUIRE((span.key ? span.key->text() : "") == key_by_walking(names, bounds, m));
      }
    }
    REQUIRE(m == 26);
  }
}

TEST_CASE("the first directory with a default file serves") {
  const LookupTree tree;
  tree.put("gfx950/triton/gemm/my_gemm/MY-GEMM-N=8-K=8.json");
  CHECK_FALSE(tree.find({.m = 1, .n = 8, .k = 8}));
  tree.put(kFlatDefault);
  CHECK(tree.find({.backend = "gluon"})->file == kFlatDefault);
  tree.put("gemm/gluon/gfx950-MY-GEMM.json");
  CHECK(tree.find({.backend = "gluon"})->file == "gemm/gluon/gfx950-MY-GEMM.json");
  CHECK(tree.find({})->file == kFlatDefault);
  tree.put("gfx950/gluon/gemm/my_gemm/DEFAULT.json");
  CHECK(tree.find({})->file == "gfx950/gluon/gemm/my_gemm/DEFAULT.json");
  tree.put("gfx950/triton/gemm/my_gemm/DEFAULT.json");
  CHECK(tree.find({})->file == "gfx950/triton/gemm/my_gemm/DEFAULT.json");
  CHECK(tree.find({.backend = "gluon"})->file == "gfx950/gluon/gemm/my_gemm/DEFAULT.json");
}

TEST_CASE("the most specialised file replaces the others whole") {
  const LookupTree tree;
  tree.put(kFlatDefault, R"({"M_LEQ_64": {"P": 0}, "any": {"P": 1}})");
  tree.put("gemm/gfx950-MY-GEMM-N=8-K=9.json", R"({"M_LEQ_4": {"P": 2}, "any": {"P": 3}})");
  tree.put("gemm/gfx950-MY-GEMM-B=2-N=8-K=9.json", R"({"M_LEQ_4": {"P": 4}})");
  tree.put("gemm/gfx950-MY-GEMM-N8=1-N16=2-K=9.json", R"({"any": {"P": 5}})");
  CHECK(tree.find({.b = 2, .m = 4, .n = 8, .k = 9})->config()["P"] == 4);
  CHECK(tree.find({.b = 3, .m = 4, .n = 8, .k = 9})->tuned);
  CHECK(tree.find({.m = 4, .suffix = "N8=1-N16=2-K=9"})->config()["P"] == 5);
  CHECK_FALSE(tree.find({.m = 4, .n = 9, .k = 8})->tuned);
  const auto any = tree.find({.m = 5, .n = 8, .k = 9});
  CHECK(any->config()["P"] == 3);
  CHECK((any->specialised && !any->tuned));
  CHECK_THROWS_WITH(tree.find({.b = 2, .m = 5, .n = 8, .k = 9}),
                    mentions("B=2-N=8-K=9.json") && mentions("M = 5"));
}

TEST_CASE("a broken table is refused by file and key") {
  const LookupTree tree;
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"{\"any\": {},\n}", ".json:2: "},
      {"[]", "not a JSON object"},
      {R"({"any": {}, "any": {}})", "any is also on line 1"},
      {R"({"any": {"P": 1, "P": 2}})", "any: P is also"},
      {R"({"M_LEQ_2": {}, "any": {}})", "M_LEQ_2: no loader asks for the bound 2"},
      {R"({"m_leq_04": {}, "any": {}})", "rename it to M_LEQ_4"},
      {R"({"any": null})", "any: the config is a JSON null"},
      {R"({"_meta": {"format_version": 2}, "any": {}})", "format_version is 2"},
      {R"({"_meta": {"bounds": [4, 4]}, "any": {}})", "ascending"},
      {std::string(100000, '['), "nest more than 16"},
      {std::string(kMaxTableBytes + 1, ' '), "larger than the limit"},
  }));
  tree.put(kFlatDefault);
  tree.put("gemm/gfx950-MY-GEMM-N=1-K=1.json", text);
  CHECK_THROWS_WITH(tree.find({.m = 1, .n = 1, .k = 1}), mentions("N=1-K=1.json") && mentions(cause));
}

TEST_CASE("a broken link is not a missing file") {
  const LookupTree tree;
  tree.put(kFlatDefault);
  std::filesystem::create_symlink("gone", tree.root() / "gemm/gfx950-MY-GEMM-N=1-K=1.json");
  CHECK_THROWS_AS(tree.find({.m = 1, .n = 1, .k = 1}), UsageError);
}

TEST_CASE("bounds come from the file, else the tree, else the family") {
  const LookupTree tree;
  tree.put(kFlatDefault, R"({"M_LEQ_3": {}, "any": {}})");
  CHECK(tree.find({.m = 3}, OnFault::proceed)->key.text() == "any");
  tree.put("m-bounds.json", R"({"MY-GEMM": [3]})");
  CHECK(tree.find({.m = 3})->key.text() == "M_LEQ_3");
  tree.put(kFlatDefault, R"({"_meta": {"bounds": [5]}, "M_LEQ_5": {}})");
  CHECK(tree.find({.m = 3})->key.text() == "M_LEQ_5");
  tree.put("m-bounds.json", R"({"MY-GEMM": [3, "4"]})");
  CHECK_THROWS_WITH(tree.find({}), mentions("m-bounds.json:1: the bounds of MY-GEMM"));
}

TEST_CASE("a tree reads each file once") {
  const LookupTree tree;
  tree.put(kFlatDefault,
           R"({"_meta": {"format_version": 1, "sm_count": 7, "estimated": [{"from": 3}]}, "any": {}})");
  const ConfigTree configs(tree.root());
  CHECK_FALSE(configs.lookup({.arch = "gfx950", .family = "MY-GEMM", .m = 2})->estimated);
  std::filesystem::remove(tree.root() / kFlatDefault);
  const auto choice = configs.lookup({.arch = "gfx950", .family = "MY-GEMM", .m = 3});
  CHECK(choice->estimated);
  CHECK(choice->meta().sm_count == 7);
}
