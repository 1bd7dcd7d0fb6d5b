#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "problem/extents.h"
#include "problem/listed_shapes.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

Shape with_types(const std::string& titles, const std::string& cells) {
  return only_shape("M,N,K," + titles + "\n1,2,3," + cells);
}

TEST_CASE("extents are whole numbers within the limit") {
  CHECK(parse_extents("16X4096x7168", "MNK") == std::vector<std::int64_t>{16, 4096, 7168});
  CHECK(parse_extent(std::to_string(kMaxExtent), "M") == kMaxExtent);
  for (const char* bad :
       {"0x1x1", "1x-1x1", "1x1x2147482625", "1x1x99999999999999999999", "1xx1", "1.5x1x1", "ax1x1"}) {
    CHECK_THROWS_WITH(parse_extents(bad, "MNK"), mentions("must be a whole number from 1 to"));
  }
  CHECK_THROWS_WITH(parse_extents("1x2", "MNK"), mentions("the form MxNxK"));
  CHECK_THROWS_WITH(parse_extent("1\n\x1b", "M"), mentions("M is '1?\?'"));
}

TEST_CASE("a table reads the same however it is saved") {
  std::mt19937 random(1);
  const auto pick = [&](std::vector<std::string> choices) { return choices[random() % choices.size()]; };
  for (int trial = 0; trial < 300; ++trial) {
    const std::string delimiter = pick({",", ";", "\t", ", ", " | ", "   "});
    const std::string newline = pick({"\n", "\r\n", "\r", "\n\n"});
    const std::string quote = pick({"", "\""});
    std::vector<int> order{0, 1, 2, 3, 4};
    std::ranges::shuffle(order, random);
    std::string text = pick({"", "\xEF\xBB\xBF"}) + pick({"", "Decode shapes" + newline, "# note" + newline});
    const auto append = [&](std::vector<std::string> cells) {
      for (const int column : order)
        text += quote + cells[column] + quote + (column == order.back() ? newline : delimiter);
    };
    append({pick({"M", "m"}), pick({"N", "n"}), pick({"K", "k"}), pick({"bias", "BIAS"}), "note"});
    std::vector<Shape> expected;
    for (int m = 1; m < 5; ++m) {
      const Shape& shape = expected.emplace_back(
          Shape{.m = m, .n = 1 + std::int64_t(random() % 70000), .k = 64, .bias = m % 2 == 0});
      append({std::to_string(m), std::to_string(shape.n), pick({"64", "64.0"}),
              *shape.bias ? pick({"True", "1", "yes"}) : pick({"FALSE", "0"}),
              quote.empty() ? "x" : "a,b;\"\"c\"\""});
    }
    CAPTURE(text);
    REQUIRE(shapes_in(text) == expected);
  }
}

TEST_CASE("a bad row is named by its line") {
  CHECK_THROWS_WITH(shapes_in("M,N,K\r\n1,2,3\r\n\r\n4,oops,6"), mentions("line 4: N is 'oops'"));
  CHECK_THROWS_WITH(shapes_in("M,N,K\n1,2"), mentions("line 2: K is ''"));
  CHECK_THROWS_WITH(shapes_in("M,N,K\n1,4,096,128"), mentions("line 2: 4 fields, but the header has 3"));
  CHECK_THROWS_WITH(shapes_in("M;N;K\n1;16.000;128"), mentions("N is '16.000'"));
  CHECK_THROWS_WITH(shapes_in("M,N,K,note\n1,2,3,\"a\n4,5,6,b\""), mentions("line 2: a quote"));
  CHECK_THROWS_WITH(shapes_in("M,N,K,bias\n1,2,3,maybe"), mentions("line 2: bias is 'maybe'"));
  CHECK_THROWS_WITH(shapes_in("M,N,K\n# Note!\n#REF!,2,3"), mentions("line 3: M is '#REF!'"));
  CHECK_THROWS_WITH(shapes_in("M,N,K,m\n"), mentions("line 1: the column 'm' repeats"));
  CHECK_THROWS_WITH(shapes_in("1,2,3\n"), mentions("the header M,N,K"));
  CHECK_THROWS_WITH(shapes_in(std::string("M\0,\0", 4)), mentions("UTF-8"));
  CHECK_THROWS_WITH(shapes_in(std::string(kMaxLineBytes + 1, 'k')), mentions("line 1: longer than"));
  CHECK(shapes_in("M,N,K").empty());
}

TEST_CASE("type columns are honoured") {
  CHECK(with_types("dtype", "torch.float16") == Shape{1, 2, 3, {}, "", Inputs::unscaled, DType::fp16});
  CHECK(with_types("dtype", "FP8") == Shape{1, 2, 3, {}, "", Inputs::fp8});
  CHECK(with_types("q_dtype_w", "torch.float8_e4m3fnuz") == Shape{1, 2, 3, {}, "", Inputs::fp8});
  CHECK(with_types("dtype,q_dtype_w", "fp16,fp8") == Shape{1, 2, 3, {}, "", Inputs::fp8, DType::fp16});
  CHECK(with_types("dtype,outdtype", "fp8,half") == Shape{1, 2, 3, {}, "", Inputs::fp8, DType::fp16});
  CHECK(with_types("B", "1") == Shape{1, 2, 3});
  CHECK_THAT(with_types("B", "16").unservable, mentions("batched"));
  CHECK_THAT(with_types("dtype", "torch.float4_e2m1fn_x2").unservable, mentions("float4"));
  CHECK_THAT(with_types("dtype", "float8_e5m2").unservable, mentions("e5m2"));
  CHECK_THAT(with_types("q_dtype_w", "torch.int8").unservable, mentions("int8"));
  CHECK_THAT(with_types("dtype,outdtype", "bf16,float32").unservable, mentions("reads bf16 and writes fp32"));
  CHECK_THAT(with_types("a_dtype,w_dtype", "bf16,fp8").unservable, mentions("multiplies"));
}

TEST_CASE("a header may be a comment") {
  CHECK(only_shape("# M N K us\n1 2 3 4\n") == Shape{1, 2, 3});
  CHECK(only_shape("# M N K\n7 1 2 3\n") == Shape{1, 2, 3});
}

TEST_CASE("joined tables each follow their own header") {
  CHECK(shapes_in("M,N,K\n1,2,3\n,,\nK;N;M\n6;5;4\n") == std::vector<Shape>{{1, 2, 3}, {4, 5, 6}});
}

TEST_CASE("TunableOp rows are column-major") {
  const Shape plain{24, 4096, 1024, {}, "", Inputs::unscaled, DType::bf16, false};
  CHECK(only_shape("Validator,PT_VERSION,2.6.0\nGemmTunableOp_BFloat16_TN,tn_4096_24_1024_ld_1024_1024_4096,"
                   "Default,0.1\n") == plain);
  CHECK(only_shape("GemmTunableOp_BFloat16_TN,tn_4096_24_1024") == plain);
  CHECK(only_shape("GemmAndBiasTunableOp_Half_TN,tn_8_2_4") ==
        Shape{2, 8, 4, {}, "", Inputs::unscaled, DType::fp16, true});
  CHECK(only_shape(
            "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_Half_TN,tn_8_2_4_ld_4_4_8_rw_1_bias_Half") ==
        Shape{2, 8, 4, {}, "", Inputs::fp8_row_scaled, DType::fp16, true});
  CHECK(only_shape(
            "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_8_2_4_ld_4_4_8_rw_0_bias_None") ==
        Shape{2, 8, 4, {}, "", Inputs::fp8, DType::bf16, false});
  CHECK_THAT(only_shape("GemmStridedBatchedTunableOp_Half_TN,tn_8_2_4_B_32_ld_4_4_8").unservable,
             mentions("batched"));
  CHECK_THAT(only_shape("GemmTunableOp_Half_NN,nn_8_2_4").unservable, mentions("layout 'nn'"));
  CHECK(shapes_in("Validator,PT_VERSION,2.6.0\n").empty());
  CHECK_THROWS_WITH(shapes_in("Validator,A,1\nGemmTunableOp_Half_TN,tn_8_2"), mentions("line 2: expected"));
}

}  // namespace
}  // namespace tilesweep
