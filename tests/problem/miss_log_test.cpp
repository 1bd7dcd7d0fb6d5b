#include "problem/miss_log.h"

#include "helpers/problems.h"
#include "problem/listed_shapes.h"
#include "support/files.h"

namespace tilesweep {
namespace {

const std::string kLoggedHeader = "family,dtype,M,N,K,groups,bias\n";
const std::string kLoggedRow = "GEMM-A16W16,bf16,7,8,9,1,true\n";
const Shape kLoggedShape{7, 8, 9, 1, "GEMM-A16W16", Inputs::unstated, DType::bf16, true};

std::string after_two_misses(const std::string& before) {
  const ScratchFolder folder;
  write_file_atomically(folder / "log", before, Durability::unsynced);
  for (int i = 0; i < 2; ++i)
    append_to_miss_log(folder / "log", Product{.m = 7, .n = 8, .k = 9, .bias = true});
  return read_file(folder / "log", kMaxShapeFileBytes);
}

TEST_CASE("a miss log has one header, however long it grows") {
  std::string log = kLoggedHeader;
  CHECK(after_two_misses("") == log + kLoggedRow + kLoggedRow);
  for (int i = 0; i < 1000; ++i) log += kLoggedRow;
  CHECK(after_two_misses(log) == log + kLoggedRow + kLoggedRow);
}

TEST_CASE("a miss log reads back whatever the order of its writers") {
  const std::string grouped = "GROUPED_GEMM-A16W16,fp16,3,256,512,32,false\n";
  const std::vector<Shape> expected{
      {3, 256, 512, 32, "GROUPED_GEMM-A16W16", Inputs::unstated, DType::fp16, false}, kLoggedShape};
  CHECK(shapes_in(kLoggedHeader + kLoggedHeader + grouped + kLoggedHeader + kLoggedRow + grouped) ==
        expected);
  CHECK(shapes_in(grouped + kLoggedHeader + kLoggedRow) == expected);
}

TEST_CASE("misses appended to another list leave both readable") {
  const std::string other = GENERATE(values<std::string>(
      {"M,N,K\n1,2,3\n", "K;N;M\r\n3;2;1", "family,dtype,N,M,K,groups,bias\n,,2,1,3,,false\n",
       kLoggedHeader + "M N K\n1 2 3\n", "GemmTunableOp_Half_TN,tn_2_1_3\n"}));
  const std::string text = after_two_misses(other);
  CHECK(text.starts_with(other));
  CHECK(text.ends_with("\n" + kLoggedHeader + kLoggedRow + kLoggedRow));
  const std::vector<Shape> shapes = shapes_in(text);
  REQUIRE(shapes.size() == 2);
  CHECK((shapes[0].m == 1 && shapes[0].n == 2 && shapes[0].k == 3));
  CHECK(shapes[1] == kLoggedShape);
}

TEST_CASE("a key's other fields follow the family, under the same header") {
  const ScratchFolder folder;
  append_to_miss_log(folder / "log", {"MOE", 2, ProblemKey::parse("N=8 K=9 dtype=bf16 top_k=4 E=32")});
  append_to_miss_log(folder / "log",
                     {"QUANT_ROWWISE", 2, ProblemKey::parse("K=9 dtype=fp32 group_size=128")});
  CHECK(read_file(folder / "log", kMaxShapeFileBytes) ==
        kLoggedHeader + "MOE E=32 top_k=4,bf16,2,8,9,1,false\nQUANT_ROWWISE,fp32,2,128,9,1,false\n");
}

TEST_CASE("misses are not appended to a file that is not text") {
  CHECK_THROWS_WITH(after_two_misses(std::string("SQLite format 3\0\1", 17)), mentions("binary"));
}

}  // namespace
}  // namespace tilesweep
