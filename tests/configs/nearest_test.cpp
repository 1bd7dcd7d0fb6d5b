#include <numeric>
#include <random>

#include "configs/nearest/nearest_lookup.h"
#include "configs/validate/validate.h"
#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {
namespace {

constexpr const char* kTiles = R"("BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "GROUP_SIZE_M": 1)";

// The rules that a file of this name breaks, with one config that has `parameters` besides kTiles.
std::string rules_broken(const std::string& file, const std::string& parameters = R"("BLOCK_SIZE_K": 128)",
                         const std::string& other_keys = {}) {
  const ScratchFolder folder;
  write_file_atomically(folder / file,
                        fmt::format(R"({{{}"8": {{{}, {}}}}})", other_keys, kTiles, parameters),
                        Durability::unsynced);
  const Validation validation = validate_tables({folder / file});
  CHECK(validation.tables == 1);
  std::string rules;
  for (const Finding& finding : validation.findings) rules += finding.rule;
  return rules;
}

TEST_CASE("the nearest key serves, and of two the earlier in the file") {
  std::mt19937 random(7);
  for (int round = 0; round < 50; ++round) {
    std::vector<std::int64_t> keys(40);
    std::iota(keys.begin(), keys.end(), 0);
    std::shuffle(keys.begin(), keys.end(), random);
    keys.resize(1 + round % 12);
    nlohmann::ordered_json root;
    for (const std::int64_t key : keys) root[std::to_string(key)] = nlohmann::json::object();
    const NearestTable table("file", {}, parse_document(root.dump()));
    for (std::int64_t m = 0; m < 50; ++m)
      CHECK(table.serving(m)->m == std::ranges::min(keys, {}, [m](auto key) { return std::abs(key - m); }));
  }
}

TEST_CASE("names that vLLM and SGLang never ask for are found") {
  const std::string vllm = "fused_moe/configs/E=8,N=64,device_name=";
  const std::string sglang = "configs/triton_3_6_0/E=8,N=64,device_name=";
  const std::string gemm = "quantization/utils/configs/N=64,K=512,device_name=";
  for (const std::string& opened : {
           vllm + "NVIDIA_H200.json",
           vllm + "NVIDIA_GH200_480GB,dtype=fp8_w8a8,block_shape=[128,128]_down.json",
           vllm + "X,block_shape=[128,128].json",
           vllm + "X,dtype=int4_w4a16,backend=flydsl.json",
           gemm + "NVIDIA_H200_NVL,dtype=fp8_w8a8,block_shape=[128,128].json",
           sglang + "NVIDIA_H200_NVL_down.json",
           sglang + "X,dtype=int8_w8a8,per_channel_quant=True.json",
           sglang + "X,dtype=fp8_w8a8,block_shape=[128, 128]_down.json",
       }) {
    INFO(opened);
    CHECK(rules_broken(opened).empty());
  }
  for (const std::string& unopened : {
           vllm + "NVIDIA_H200_NVL.json",
           vllm + "NVIDIA H100.json",
           vllm + "X,dtype=bf16.json",
           vllm + "X,dtype=int8_w8a8.json",
           vllm + "X,dtype=fp8_w8a8,block_shape=[128, 128].json",
           vllm + "X,block_shape=[128,128],dtype=fp8_w8a8.json",
           vllm + "X,dtype=fp8_w8a8,per_channel_quant=True.json",
           vllm + "X_down.json",
           gemm + "X,dtype=int8_w8a8,block_shape=[128,128].json",
           gemm + "X,dtype=fp8_w8a8.json",
           sglang + "X,dtype=fp8_w8a8,block_shape=[128,128].json",
           std::string("triton_utils/configs/E=8,N=64,device_name=X.json"),
           std::string("E=08,N=64,device_name=X.json"),
           std::string("N=64,E=8,device_name=X.json"),
       }) {
    INFO(unopened);
    CHECK(rules_broken(unopened) == "unopened-file");
  }
}

TEST_CASE("keys and configs are held to their own library's rules") {
  const std::string vllm = "E=8,N=64,device_name=NVIDIA_X,dtype=fp8_w8a8,block_shape=[128,128].json";
  const std::string sglang =
      "triton_3_6_0/E=8,N=64,device_name=AMD_X,dtype=fp8_w8a8,block_shape=[128, 128].json";
  const auto gemm = [](int k) {
    return fmt::format("N=64,K={},device_name=X,dtype=fp8_w8a8,block_shape=[128,128].json", k);
  };
  const std::string fits = R"("BLOCK_SIZE_K": 64)";
  const std::string wide = R"("BLOCK_SIZE_K": 256)";
  CHECK(rules_broken(vllm, wide).empty());
  CHECK(rules_broken(gemm(128), wide).empty());
  CHECK(rules_broken(gemm(256), wide) == "tile-exceeds-scale-block");
  CHECK(rules_broken(sglang, wide) == "tile-exceeds-scale-block");

  const std::string version = R"("triton_version": "3.6.0", )";
  CHECK(rules_broken(vllm, fits, version).empty());
  CHECK(rules_broken(sglang, fits, version) == "unknown-key");
  CHECK(rules_broken(gemm(256), fits, version) == "unknown-key");
  CHECK(rules_broken(vllm, fits, R"("_meta": {}, )") == "unknown-key");
  CHECK(rules_broken(vllm, fits, R"("08": {}, )") == "duplicate-key");
  CHECK(rules_broken(vllm, fits, R"("4": null, )") == "schema");

  CHECK(rules_broken(vllm, fits + R"(, "SPLIT_K": 1)").empty());
  CHECK(rules_broken(sglang, fits + R"(, "SPLIT_K": 1)") == "illegal-config");
  CHECK(rules_broken(sglang, fits + R"(, "kpack": 2)").empty());
  CHECK(rules_broken(vllm, fits + R"(, "kpack": 2)") == "illegal-config");
  for (const char* bad : {R"("num_warps": 4)", R"("BLOCK_SIZE_K": 48)", R"("BLOCK_SIZE_K": "64")"})
    CHECK(rules_broken(vllm, bad) == "illegal-config");
}

}  // namespace
}  // namespace tilesweep
