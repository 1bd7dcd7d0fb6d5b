#include "helpers/testing.h"
#include "problem/columns.h"
#include "support/error.h"

namespace tilesweep {
namespace {

std::string canonical_text(std::string_view text) { return ProblemKey::parse(text).text(); }

TEST_CASE("a key has one text, however it was written") {
  CHECK(canonical_text("top_k=08 bias=true  E=128 dtype=bf16 K=0 N=768 ") ==
        "N=768 K=0 dtype=bf16 bias=true E=128 top_k=8");
  CHECK(ProblemKey::parse(" ").empty());
  CHECK(ProblemKey::parse("a=1 b=x.y") == ProblemKey({{"b", "x.y"}, {"a", "001"}}));
}

TEST_CASE("a field is found by its whole name") {
  const ProblemKey key = ProblemKey::parse("top=1 top_k=8 act=silu");
  CHECK(key.integer("top_k", 0) == 8);
  CHECK(key.integer("top", 0) == 1);
  CHECK(key.integer("act", -1) == -1);
  CHECK(key.find("act") == "silu");
  CHECK_FALSE(key.find("k"));
  CHECK_FALSE(key.find("to"));
  CHECK(key.with(ProblemKey::parse("top=2 E=4")).without({"act", "to"}) ==
        ProblemKey::parse("E=4 top=2 top_k=8"));
}

TEST_CASE("keys are ordered by their numbers' values") {
  std::vector<ProblemKey> keys;
  for (const char* text : {"N=9 K=100", "N=10 K=9", "N=10 K=10", "N=10 K=10 bias=true", "N=100 K=1"})
    keys.push_back(ProblemKey::parse(text));
  CHECK(std::ranges::adjacent_find(keys, std::greater_equal()) == keys.end());
}

TEST_CASE("what could not stand in a file's name or a CSV cell is no key") {
  const auto [text, complaint] = GENERATE(table<std::string, std::string>({
      {"E", "must have the form NAME=VALUE"},
      {"=1", "cannot name a field"},
      {"8E=1", "cannot name a field"},
      {"a-b=1", "cannot name a field"},
      {"E=", "must be a whole number, or a word"},
      {"E=-1", "must be a whole number, or a word"},
      {"E=../x", "must be a whole number, or a word"},
      {"E=a,b", "must be a whole number, or a word"},
      {"E=1 E=1", "given twice"},
      {"E=" + std::string(200, 'x'), "limit of 160"},
  }));
  CHECK_THROWS_WITH(ProblemKey::parse(text), mentions(complaint));
}

TEST_CASE("the group size is shown as N only where there is no N") {
  const auto shown = [](std::string_view key) {
    const Problem problem{"F", 4, ProblemKey::parse(key)};
    return family_text(problem) + ": " + shape_text(problem);
  };
  CHECK(shown("K=256 dtype=bf16") == "F: 4x1x256");
  CHECK(shown("K=256 group_size=128") == "F: 4x128x256");
  CHECK(shown("N=8 K=256 group_size=128") == "F group_size=128: 4x8x256");
  CHECK(shown("N=8 K=256 groups=2 bias=true top_k=2 E=4") == "F E=4 top_k=2: 4x8x256 on 2 experts");
  CHECK(shown("N=8 K=256 groups=2") == "F: 2 groups of 4x8x256");
}

}  // namespace
}  // namespace tilesweep
