#include "configs/names.h"

#include "helpers/testing.h"

using namespace tilesweep;

TEST_CASE("a table's path parses back to what made it") {
  const TableSet set = GENERATE(TableSet{Layout::flat, "sm90", "", "GEMM-A8W8_BLOCKSCALE"},
                                TableSet{Layout::flat, "gfx90a", "gluon", "FF-A16W16-fused"},
                                TableSet{Layout::nested, "cpu", "triton", "MMA-N8-K16"});
  const std::string suffix = GENERATE("", "N=1-K=20", "B=4-N=1-K=20", "N8=512-N16=256-K=7168");
  const auto name = parse_table_name(std::filesystem::path("/a/gemm/b") / set.file(suffix));
  REQUIRE(name);
  CHECK(name->root == "/a/gemm/b");
  CHECK(name->suffix == suffix);
  CHECK(name->set.file(suffix) == set.file(suffix));
}

TEST_CASE("names that no loader asks for do not parse") {
  const char* path = GENERATE(
      "gemm/MI300X-F.json", "gemm/sm_90-F.json", "gemm/sm90-.json", "gemm/sm90-F.JSON",
      "gemm/sm90-F (1).json", "gemm/sm90-F-K=1-N=1.json", "gemm/sm90-F-N=1.json", "gemm/sm90-F-B=1.json",
      "gemm/sm90-F-N=01-K=1.json", "gemm/sm90-F-N=1_K=1.json", "gemm/sm90-F-n=1-k=1.json",
      "gemm/sm90-F-N=1-K=1-.json", "gemm/sm90-F-M=1-N=1-K=1.json", "gemm/sm90-N=1-K=1.json",
      "gemm/DEFAULT.json", "sm90/triton/gemm/f/default.json", "sm90/triton/gemm/f/F.json",
      "sm90/triton/gemm/F/DEFAULT.json", "sm90/triton/gemm/g/F-N=1-K=1.json");
  CAPTURE(path);
  CHECK_FALSE(parse_table_name(std::filesystem::path("/root") / path));
}

TEST_CASE("fields after K are part of a name for our loader alone") {
  const TableShape shape{768, 2048, ProblemKey::parse("top_k=8 E=128 act=silu")};
  const std::string suffix = shape_suffix(shape, 4);
  CHECK(suffix == "B=4-N=768-K=2048-E=128-act=silu-top_k=8");
  const TableSet set =
      GENERATE(TableSet{Layout::flat, "sm90", "", "MOE"}, TableSet{Layout::nested, "sm90", "triton", "MOE"});
  const auto parsed = [&](const std::string& text, Loader loader = Loader::tilesweep) {
    return parse_table_name("/root/" + set.file(text), loader);
  };
  CHECK(parsed(suffix).value().other_fields == shape.other_fields);
  CHECK(parsed(suffix).value().set == set);
  CHECK_FALSE(parsed(suffix, Loader::any));
  for (const char* never_asked_for : {"N=1-K=2-top_k=8-E=128", "N=1-K=2-E=08", "N=1-K=2-dtype=bf16",
                                      "N=1-K=2-E", "N=1-K=2-N=3", "K=2-E=8"}) {
    CAPTURE(never_asked_for);
    CHECK_FALSE(parsed(never_asked_for));
  }
}
