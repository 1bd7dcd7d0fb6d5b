#include <fmt/format.h>

#include "problem/listed_shapes.h"

namespace tilesweep {
namespace {

const Shape kLoggedBf16{40, 4096, 1024, {}, "", Inputs::unscaled, DType::bf16, false};
const Shape kLoggedFp16{40, 4096, 1024, {}, "", Inputs::unscaled, DType::fp16, false};

const std::string kHipblasltCommand = "hipblaslt-bench -m 4096 -n 40 -k 1024 --transA T --transB N ";
const std::string kRocblasSizes =
    " --transposeA T --transposeB N -m 4096 -n 40 -k 1024 --alpha -1 --lda 1024 ";

std::string reason_for(const std::string& text) { return only_shape(text).unservable; }

// A call of 4096 x 1024 weights on 40 rows, as PyTorch makes it.
std::string cublaslt_trace(const std::string& inputs, const std::string& operation,
                           const std::string& d = "") {
  return fmt::format(
      "[2026-03-04 05:06:07][cublasLt][88][Trace][cublasLtTSTMatmul] A=0X10 Adesc=[type={0} rows=1024 "
      "cols=4096 "
      "ld=1024] B=0X20 Bdesc=[type={0} rows=1024 cols=40 ld=1024] C=0X0 Cdesc=[type=R_16BF rows=4096 cols=40 "
      "ld=4096] D=0X30 Ddesc=[type=R_16BF rows=4096 cols=40 ld=4096{2}] computeDesc=[computeType=COMPUTE_32F "
      "scaleType=R_32F {1}] algo=[algoId=66 tile=MATMUL_TILE_64x8] beta=0\n",
      inputs, operation, d);
}

TEST_CASE("hipBLASLt commands are column-major") {
  CHECK(only_shape("loading\n[rank0] " + kHipblasltCommand + "--a_type bf16_r\ndone\n") == kLoggedBf16);
  CHECK(only_shape(kHipblasltCommand +
                   "\\\n --a_type=f8_r --b_type f8_r \\\n--d_type f16_r --scaleA 2 --bias_vector") ==
        Shape{40, 4096, 1024, {}, "", Inputs::fp8_row_scaled, DType::fp16, true});
  CHECK_THAT(reason_for(kHipblasltCommand + "--batch_count 4"), mentions("batched"));
  CHECK_THAT(reason_for(kHipblasltCommand + "--grouped_gemm"), mentions("each group"));
  CHECK_THAT(reason_for(kHipblasltCommand + "--a_type f4_r"), mentions("f4_r"));
  CHECK_THAT(reason_for(kHipblasltCommand + "--a_type f8_r --scaleA 3"), mentions("scale mode '3'"));
  CHECK_THAT(reason_for("hipblaslt-bench -m 1 -n 2 -k 3 --transB T"), mentions("layout 'NT'"));
  CHECK_THAT(reason_for("hipblaslt-bench -m 1 -n 2 -k 3"), mentions("layout 'NN'"));
}

TEST_CASE("rocBLAS logs in three ways") {
  CHECK(only_shape("./rocblas-bench -f gemm_ex" + kRocblasSizes + "--a_type bf16_r --b_type bf16_r") ==
        kLoggedBf16);
  CHECK(only_shape("./rocblas-bench --api 1 -f gemm -r f16_r" + kRocblasSizes) == kLoggedFp16);
  CHECK(only_shape("./rocblas-bench -f gemm" + kRocblasSizes).dtype == DType::fp32);
  CHECK_THAT(reason_for("rocblas-bench -f gemm_strided_batched -r h" + kRocblasSizes + "--batch_count 8"),
             mentions("batched"));
  CHECK_THAT(reason_for("rocblas-bench -f gemv -r f32_r -m 4 -n 4\nrocblas-bench -f axpy -n 4"),
             mentions("gemv"));

  CHECK(only_shape(R"(- { rocblas_function: "rocblas_hgemm", atomics_mode: atomics_allowed, transA: 'T', )"
                   R"(transB: 'N', M: 4096, N: 40, K: 1024, alpha: 1, call_count: 3 })") == kLoggedFp16);

  const std::string types = "1,0x1,bf16_r,1024,0x2,bf16_r,1024,0,0x3,bf16_r,4096,0x3,bf16_r,4096,";
  CHECK(only_shape("rocblas_create_handle,atomics_allowed\nrocblas_set_stream,0,atomics_allowed\n"
                   "rocblas_gemm_ex,T,N,4096,40,1024," +
                   types + "f32_r,0,0,none\n") == kLoggedBf16);
  CHECK(only_shape("rocblas_gemm_batched_ex,T,N,4096,40,1024," + types + "1,f32_r,0,7,none") == kLoggedBf16);
  CHECK_THAT(reason_for("rocblas_gemm_batched_ex,T,N,4096,40,1024," + types + "2,f32_r,0,1,none"),
             mentions("batched"));
  CHECK(only_shape("rocblas_hgemm,T,N,4096,40,1024,1,0x1,1024,0x2,1024,0,0x3,4096") == kLoggedFp16);
}

TEST_CASE("a hipBLASLt profile reads the same in each of YAML's styles") {
  const auto text = GENERATE(
      as<std::string>(),
      "- { function: matmul, M: 4096, N: 40, K: 1024, transA: T, transB: N, scaleA: 0, bias_vector: false, "
      "a_type: bf16_r, b_type: bf16_r, d_type: bf16_r }\n",
      "- {K: 1024, M: 4096, N: 40, a_type: bf16_r, function: matmul, transA:\n    T,\n  transB: N}\n",
      "- K: 1024\n  M: 4096\n  N: 40\n  a_type: bf16_r\n  function: matmul\n  transA: T\n  transB: N\n");
  const std::vector<ListedShape> listed = parse_shape_file("---\n" + text + text);
  REQUIRE(listed.size() == 1);
  CHECK(listed[0].shape == kLoggedBf16);
  CHECK(listed[0].lines == 2);
}

TEST_CASE("a bench program's results are column-major") {
  const std::string header =
      "transA,transB,grouped_gemm,batch_count,m,n,k,lda,ldc,a_type,d_type,bias_vector,us\n";
  const std::vector<Shape> shapes = shapes_in(
      "hipBLASLt version: 1000\nIs supported 1 / Total solutions: 1\n[0]:" + header +
      "    T,N,0,1,4096,40,1024,1024,4096,bf16_r,bf16_r,0,9.5\n    --Solution index: 7\nWinner:\n[12]:" +
      header + "    N,N,0,1,8,16,32,8,8,bf16_r,bf16_r,0,1.5\n");
  REQUIRE(shapes.size() == 2);
  CHECK(shapes[0] == kLoggedBf16);
  CHECK_THAT(shapes[1].unservable, mentions("layout 'NN'"));
  CHECK(only_shape("TRANSA;TRANSB;M;N;batch_count;K;lda;input_type;output_type\nT;N;4096;40;1;1024;1024;f16_"
                   "r;f16_r") == kLoggedFp16);
}

TEST_CASE("which way round M and N are is never guessed") {
  for (const char* table : {"M,N,K,transA,transB\n8,2,4,T,N", "m,n,k,a_type\n8,2,4,bf16_r"}) {
    CHECK_THROWS_WITH(shapes_in(table), mentions("which way round"));
  }
  CHECK_THROWS_WITH(shapes_in("M,N,K,ldc\n8,2,4,8"), mentions("column-major"));
  CHECK_THROWS_WITH(shapes_in("M,N,K,transA,transB,ldc\n8,2,4,T,N,2"), mentions("ldc is less than M"));
  CHECK_THROWS_WITH(shapes_in("ran a GEMM of m=8 n=2 k=4"), mentions("which way round"));
  CHECK(only_shape("M,N,K,ldc\n8,2,4,2") == Shape{8, 2, 4});
}

TEST_CASE("cuBLASLt and hipBLASLt traces describe each matrix") {
  CHECK(only_shape("[x][cublasLt][88][Api][cublasLtMatmul] A=0X1 Adesc=0X2 B=0X3 Bdesc=0X4\n" +
                   cublaslt_trace("R_16BF", "transa=OP_T")) == kLoggedBf16);
  CHECK(only_shape(cublaslt_trace("R_16BF", "transA=OP_T transB=OP_N epilogue=EPILOGUE_BIAS")).bias == true);
  const auto fp8 = [](const std::string& modes) {
    return only_shape(cublaslt_trace("R_8F_E4M3", "transa=OP_T " + modes));
  };
  CHECK(fp8("aScalePointer=0x1").inputs == Inputs::fp8);
  CHECK(fp8("aScaleMode=OUTER_VEC_32F bScaleMode=OUTER_VEC_32F").inputs == Inputs::fp8_row_scaled);
  CHECK(fp8("aScaleMode=BLK128x128_32F bScaleMode=VEC128_32F").inputs == Inputs::fp8_block_scaled);
  CHECK_THAT(fp8("aScaleMode=VEC32_UE8M0 bScaleMode=VEC32_UE8M0").unservable, mentions("VEC32_UE8M0"));
  CHECK_THAT(reason_for(cublaslt_trace("R_8F_E5M2", "transa=OP_T")), mentions("E5M2"));
  CHECK_THAT(reason_for(cublaslt_trace("R_16BF", "")), mentions("layout 'NN'"));
  CHECK_THAT(reason_for(cublaslt_trace("R_16BF", "transa=OP_T", " batchCount=8")), mentions("batched"));
  CHECK_THAT(reason_for(cublaslt_trace("R_16BF", "transa=OP_T", " order=ORDER_COL32")), mentions("tiled"));
  CHECK(
      only_shape("Adesc=[type=R_16F rows=40 cols=1024 order=ORDER_ROW] Bdesc=[type=R_16F rows=4096 cols=1024 "
                 "order=ORDER_ROW] Ddesc=[type=R_16F rows=40 cols=4096 order=ORDER_ROW] "
                 "computeDesc=[transb=OP_T]") == kLoggedFp16);
}

TEST_CASE("AITER's lookups are row-major, and their table tells their scales") {
  const std::string line = "(Worker_TP1 pid=9) [aiter] shape is M:40, N:4096, K:1024";
  CHECK(only_shape(line + " dtype='torch.float16' otype='torch.float16' bias=False, scaleAB=False found "
                          "padded_M: 48, N:4096, K:1024 is tuned") == kLoggedFp16);
  CHECK(only_shape(line + ", not found tuned config in /a/a8w8_blockscale_tuned_gemm.csv") ==
        Shape{40, 4096, 1024, {}, "", Inputs::fp8_block_scaled});
  CHECK(only_shape("shape M:40, N:4096, K:1024 q_dtype_w:torch.float8_e4m3fnuz, found padded_M: 64") ==
        Shape{40, 4096, 1024, {}, "", Inputs::fp8_row_scaled});
  CHECK_THAT(reason_for(line + ", q_dtype_w:torch.int8, not found in a8w8_tuned_gemm.csv"), mentions("int8"));
  CHECK_THAT(reason_for(line + ", not found in a4w4_blockscale_tuned_gemm.csv"), mentions("fp4"));
  CHECK_THAT(reason_for(line + ", not found in mine.csv"), mentions("neither a type"));
  CHECK_THAT(reason_for("shape is B:16, M:4, N:8, K:8 dtype is bf16, not found"), mentions("batched"));
}

TEST_CASE("one file may mix formats") {
  const std::vector<Shape> shapes =
      shapes_in("M,N,K\n1,2,3\nINFO starting\n" + cublaslt_trace("R_16BF", "transa=OP_T") +
                "rocblas-bench -f gemm -r h" + kRocblasSizes + "\nGemmTunableOp_Half_TN,tn_8_2_4\n");
  REQUIRE(shapes.size() == 4);
  CHECK(std::vector(shapes.begin(), shapes.end() - 1) == std::vector{{1, 2, 3}, kLoggedBf16, kLoggedFp16});
  CHECK(only_shape("M,N,K,note\n1,2,3,from hipblaslt-bench --help\n") == Shape{1, 2, 3});
}

TEST_CASE("a log's lines that name a product and cannot be read are counted") {
  const std::string good = kHipblasltCommand + "--a_type bf16_r\n";
  const std::string trace = cublaslt_trace("R_16BF", "transa=OP_T epilogue=EPILOGUE_BIAS");
  const std::vector<std::string> unread{
      "hipblaslt-bench -m 1 -n 2",
      "hipblaslt-bench -m 8 " + good,
      trace.substr(0, trace.find(" epilogue")),
      "rocblas_gemm_ex,T,N,4096,40,10",
      "- { function: matmul, M: 8, N: 8, transA: T, transB: N, K: 1",
      "[aiter] shape is M:0, N:8, K:8",
      "[aiter] [fused_moe] using 2stage default for (304, 16, 7168)",
      "I! cuBLAS (v12.4) function cublasStatus_t cublasGemmEx(cublasHandle_t,",
      "gemm M=1 N=2 K=3"};
  std::string log = good + "top_k: 5, n=1 in 20 ms\n";
  for (const std::string& line : unread) log += line + "\n";
  const std::vector<ListedShape> listed = parse_shape_file(log + good);
  REQUIRE(listed.size() == 2);
  CHECK((listed[0].shape == kLoggedBf16 && listed[0].lines == 2));
  CHECK(listed[1].lines == unread.size());
  CHECK_THAT(listed[1].shape.unservable, mentions("line 3: k is ''"));
  CHECK_THROWS_WITH(shapes_in("\n" + kHipblasltCommand + "\\\n"), mentions("line 2: the command is cut off"));
}

}  // namespace
}  // namespace tilesweep
