#include "families/workload.h"

#include <fmt/ranges.h>

#include "families/family.h"
#include "families/moe/layer.h"
#include "families/user_kernel.h"
#include "helpers/products.h"
#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {
namespace {

std::string problems_text(const std::vector<Problem>& problems) {
  std::vector<std::string> lines;
  lines.reserve(problems.size());
  for (const Problem& problem : problems) {
    const ProblemVariant variant = problem_variant(problem.key);
    lines.push_back(fmt::format("{} {} {}{}", family_text(problem), variant.dtype, shape_text(problem),
                                variant.bias ? "+" : ""));
  }
  return fmt::format("{}", fmt::join(lines, "; "));
}

std::string exact_problems(const WorkloadRequest& request) {
  return problems_text(resolve_workload(request).problems);
}

Workload workload_of_file(const std::string& text, WorkloadRequest request = {},
                          const UserKernel* own = nullptr) {
  const ScratchFolder folder;
  write_file_atomically(folder / "list.csv", text, Durability::unsynced);
  request.shapes = {folder / "list.csv"};
  return own != nullptr ? resolve_workload(request, *own) : resolve_workload(request);
}

const std::string kExampleModels = TILESWEEP_SOURCE_DIR "/examples/models/";

TEST_CASE("typed shapes keep their order and lose their repeats") {
  CHECK(exact_problems({.shape = {"8x2x3", "1x2x3", "8x2x3"}, .nk = {"2x3"}, .m = {"1", " 5"}}) ==
        "GEMM-A16W16 bf16 8x2x3; GEMM-A16W16 bf16 1x2x3; GEMM-A16W16 bf16 5x2x3");
  const Workload workload = resolve_workload({.dtype = "float16", .bias = true, .nk = {"2x3"}});
  CHECK(workload.problems.empty());
  CHECK(problems_text(workload.layers) == "GEMM-A16W16 fp16 0x2x3+");
  CHECK(exact_problems({.family = "gemm-a8w8", .dtype = "fp8", .shape = {"1x16x32"}}) ==
        "GEMM-A8W8 bf16 1x16x32");
  CHECK(exact_problems({.family = "GROUPED_GEMM-A16W16", .groups = "4", .shape = {"1x16x32"}}) ==
        "GROUPED_GEMM-A16W16 bf16 4 groups of 1x16x32");
  CHECK(
      exact_problems({.family = "QUANT_ROWWISE", .shape = {"4x512", "4x512x512", "4x1x512", "4x128x512"}}) ==
      "QUANT_ROWWISE bf16 4x1x512; QUANT_ROWWISE bf16 4x128x512");
}

TEST_CASE("options that cannot be honoured are refused") {
  CHECK_THROWS_WITH(resolve_workload({.dtype = "fp8", .shape = {"1x2x3"}}),
                    mentions("--dtype fp8 needs --family"));
  CHECK_THROWS_WITH(resolve_workload({.dtype = "int8", .shape = {"1x2x3"}}), mentions("takes bf16 or fp16"));
  CHECK_THROWS_WITH(resolve_workload({.groups = "4", .shape = {"1x2x3"}}),
                    mentions("needs a grouped family"));
  CHECK_THROWS_WITH(resolve_workload({.shape = {"1x2x3"}, .m = {"4"}}), mentions("--m needs"));
  CHECK_THROWS_WITH(resolve_workload({.shape = {"1x2x3"}, .tp = "2"}), mentions("--tp needs"));
  CHECK_THROWS_WITH(resolve_workload({.nk = {"2x3"}, .m = {"0"}}), mentions("--m is '0'"));
  CHECK_THROWS_WITH(resolve_workload({.family = "QUANT_ROWWISE", .shape = {"4x64x512"}}),
                    mentions("N must be 1 or K"));
  CHECK_THROWS_WITH(
      resolve_workload({.family = "GROUPED_GEMM-A16W16", .groups = "65536", .shape = {"65536x8x8"}}),
      mentions("rows"));
  CHECK_THROWS_WITH(workload_of_file("M,N,K\n1,2,x"), mentions("list.csv: line 2: K is 'x'"));
}

TEST_CASE("rows are never tuned as something else") {
  const std::string list =
      "M,N,K,dtype\n1,128,128,fp16\n2,128,128,fp8\n3,128,128,\n4,128,128,fp4\n5,128,128,fp32\n";
  const Workload plain = workload_of_file(list);
  CHECK(problems_text(plain.problems) ==
        "GEMM-A16W16 fp16 1x128x128; GEMM-A8W8 bf16 2x128x128; GEMM-A16W16 bf16 3x128x128");
  CHECK(plain.skipped.size() == 2);

  const Workload chosen = workload_of_file(list, {.family = "GEMM-A8W8_BLOCKSCALE"});
  CHECK(problems_text(chosen.problems) ==
        "GEMM-A8W8_BLOCKSCALE bf16 2x128x128; GEMM-A8W8_BLOCKSCALE bf16 3x128x128");
  CHECK(chosen.skipped.at(0).reason == "meant for GEMM-A16W16, not GEMM-A8W8_BLOCKSCALE");

  const UserKernel own{
      .family = {"GEMM-MINE", std::make_shared<GemmOperation>(GemmFormat{}, std::vector{DType::fp32})}};
  CHECK(problems_text(workload_of_file(list, {}, &own).problems) ==
        "GEMM-MINE fp32 3x128x128; GEMM-MINE fp32 5x128x128");
}

TEST_CASE("a miss log brings its own families, and --family picks among them") {
  const std::string log =
      "family,dtype,M,N,K,groups,bias\nGEMM-A8W8,fp16,1,16,32,1,true\nQUANT_ROWWISE,fp32,2,128,256,1,false\n"
      "GROUPED_GEMM-A16W16,bf16,3,16,32,1,false\nGEMM-OTHER,bf16,4,16,32,1,false\n";
  CHECK(problems_text(workload_of_file(log).problems) ==
        "GEMM-A8W8 fp16 1x16x32+; QUANT_ROWWISE fp32 2x128x256; GROUPED_GEMM-A16W16 bf16 3x16x32");
  const Workload chosen = workload_of_file(log, {.family = "GEMM-A8W8"});
  CHECK(chosen.problems.size() == 1);
  CHECK(chosen.skipped.size() == 3);
}

TEST_CASE("the option --layers widens a file's rows to whole layers") {
  const std::string log =
      "family,dtype,M,N,K,groups,bias\nGEMM-A8W8,fp16,1,16,32,1,true\nGEMM-A8W8,fp16,9,16,32,1,true\n"
      "GROUPED_GEMM-A16W16,bf16,3,16,32,4,false\nGEMM-OTHER,bf16,4,16,32,1,false\n";
  const Workload whole = workload_of_file(log, {.layers = true});
  CHECK(whole.problems.empty());
  CHECK(problems_text(whole.layers) ==
        "GEMM-A8W8 fp16 0x16x32+; GROUPED_GEMM-A16W16 bf16 4 groups of 0x16x32");
  CHECK(whole.skipped.size() == 1);
  CHECK(problems_text(workload_of_file("M,N,K\n1,2,3\n", {.m = {"5"}, .layers = true}).problems) ==
        "GEMM-A16W16 bf16 5x2x3");
  CHECK_THROWS_WITH(resolve_workload({.nk = {"2x3"}, .layers = true}), mentions("--layers needs --shapes"));
}

TEST_CASE("ModelOpt's file beside a config.json is read") {
  const ScratchFolder folder;
  std::filesystem::copy(kExampleModels + "qwen3-8b.json", folder / "config.json");
  write_file_atomically(folder / "hf_quant_config.json", R"({"quantization": {"quant_algo": "FP8"}})");
  CHECK(resolve_workload({.model = {folder.path()}}).layers.at(0).family == kGemmA8W8);
}

TEST_CASE("a model's layers go to the families that compute them") {
  const Workload deepseek = resolve_workload({.model = {kExampleModels + "deepseek-v3.json"}, .tp = "8"});
  CHECK_THAT(problems_text(deepseek.layers),
             mentions("GEMM-A8W8_BLOCKSCALE bf16 0x7168x2304; GEMM-A16W16 bf16 0x256x7168; "
                      "GROUPED_GEMM-A8W8_BLOCKSCALE activation=silu top_k=8 bf16 0x512x7168 on 256 experts"));
  CHECK(deepseek.skipped.empty());

  const std::string llama = kExampleModels + "llama-3.1-8b.json";
  const Workload fp8 =
      resolve_workload({.family = "GEMM-A8W8", .dtype = "fp16", .model = {llama}, .m = {"7"}});
  CHECK(problems_text(fp8.problems).starts_with("GEMM-A8W8 fp16 7x6144x4096; "));
  CHECK(fp8.problems.size() == 4);
  CHECK(fp8.skipped.at(0).n == 128256);
  CHECK(exact_problems({.family = "QUANT_ROWWISE", .model = {llama}, .m = {"7"}}) ==
        "QUANT_ROWWISE bf16 7x1x4096; QUANT_ROWWISE bf16 7x1x14336");
}

TEST_CASE("a model's MLPs are gated, and its experts are the two products of an MoE layer") {
  const auto layers = [](const std::string& model, WorkloadRequest request = {}) {
    request.model = {kExampleModels + model};
    return problems_text(resolve_workload(request).layers);
  };
  CHECK_THAT(layers("llama-3.1-8b.json"), mentions("GEMM-A16W16 activation=silu bf16 0x28672x4096; "));
  CHECK_THAT(layers("llama-3.1-8b.json", {.unfused = true}), mentions("GEMM-A16W16 bf16 0x28672x4096; "));
  CHECK_THAT(layers("gpt-oss-120b.json", {.tp = "4"}),
             mentions("GROUPED_GEMM-A16WFP4 activation=swigluoai top_k=4 bf16 0x1472x2880 on 128 experts+; "
                      "GROUPED_GEMM-A16WFP4 top_k=4 bf16 0x2880x736 on 128 experts+; "));
  CHECK_THAT(layers("qwen3-30b-a3b.json", {.unfused = true}),
             mentions("GROUPED_GEMM-A16W16 bf16 128 groups of 0x1536x2048; "));
}

TEST_CASE("a model gives the problems that an MoE layer looks up") {
  const char bias = 0;
  const tilesweep_moe_args args{.size = sizeof args,
                                .scaling = TILESWEEP_MXFP4,
                                .activation = TILESWEEP_SWIGLUOAI,
                                .experts = 128,
                                .top_k = 4,
                                .tokens = 5,
                                .hidden = 2880,
                                .intermediate = 1440,
                                .gate_up_bias = &bias,
                                .down_bias = &bias};
  const moe::LayerRequest layer = moe::read_request(&args, Pointers::ignored);
  const Workload workload =
      resolve_workload({.model = {kExampleModels + "gpt-oss-120b.json"}, .tp = "2", .m = {"5"}});
  for (const Request& product : {layer.gate_up, layer.down})
    CHECK(std::ranges::count(workload.problems, product.family->problem_for(product.call)) == 1);
}

TEST_CASE("with top_k, M counts tokens") {
  const Problem problem = resolve_workload({.family = "GROUPED_GEMM-A8W8",
                                            .groups = "128",
                                            .shape = {"3x64x32"},
                                            .set = {"top_k=8", "activation=gelu_tanh"}})
                              .problems.at(0);
  const Family& family = family_named(problem.family);
  const Call call = family.call_for(problem);
  CHECK((call.m == 24 && call.ldd == 32 && call.gathered() && call.activation == Activation::gelu_tanh));
  CHECK(family.problem_for(call) == problem);
  CHECK_THROWS_WITH(resolve_workload({.shape = {"1x3x8"}, .set = {"activation=silu"}}),
                    mentions("needs it even"));
}

TEST_CASE("the suite follows the family") {
  CHECK(resolve_workload({.suite = true}).problems.size() == 96);
  CHECK(resolve_workload({.family = "GEMM-A8W8", .suite = true}).problems.size() == 80);
  CHECK(resolve_workload({.m = {"3", "5"}, .suite = true}).problems.size() == 24);
  CHECK(resolve_workload({.family = "GROUPED_GEMM-A16W16", .suite = true}).problems.at(2).groups() == 32);
  CHECK(resolve_workload({.family = "QUANT_ROWWISE", .suite = true}).problems.at(2).m == 1'000'000);
}

}  // namespace
}  // namespace tilesweep
