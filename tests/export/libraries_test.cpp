#include "export/rig.h"

namespace tilesweep {
namespace {

constexpr const char* kMoeKey = "N=768 K=2048 dtype=bf16 E=128 topk=8";
constexpr const char* kMoeFile = "E=128,N=768,device_name=NVIDIA_H200.json";

nlohmann::json triton_config(int tile_m, int tile_k = 64) {
  return {{"BLOCK_SIZE_M", tile_m}, {"BLOCK_SIZE_N", 64}, {"BLOCK_SIZE_K", tile_k}, {"GROUP_SIZE_M", 1}};
}

class LibraryRig : public ExportRig {
 public:
  LibraryRig() { provenance.device.name = "NVIDIA H200 NVL"; }

  void win(const char* family, const char* key, std::int64_t m, const nlohmann::json& config,
           const nlohmann::json& wrong = {}) {
    const Problem tuned{family, m, ProblemKey::parse(key)};
    std::vector<Measurement> measurements{{config.dump(), Status::ok, 10, 0, 9, Method::in_turn}};
    if (!wrong.is_null()) measurements.push_back({wrong.dump(), Status::wrong});
    database().record(provenance, tuned, measurements);
    database().record(provenance, tuned, Verdict{.winner = config.dump(), .effort = effort});
  }
  nlohmann::json json(const std::string& file) const { return nlohmann::json::parse(text(file)); }

  std::string refusal(const ExportRequest& request = {}) const {
    try {
      run(request);
    } catch (const UsageError& error) {
      return error.what();
    }
    return "nothing was refused";
  }
};

bool says(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

TEST_CASE("vLLM's families get its names, and a key for each measured M") {
  LibraryRig rig;
  rig.win("vllm:fused_moe", kMoeKey, 1, triton_config(16));
  rig.win("vllm:fused_moe", kMoeKey, 64, triton_config(32));
  rig.win("vllm:fused_moe", "N=768 K=2048 dtype=bf16 E=128 topk=8 quant=fp8_w8a8 block_n=128 block_k=64", 1,
          triton_config(64));
  rig.win("vllm:block_fp8", "N=512 K=7168 dtype=bf16", 8, triton_config(128));
  const ExportPlan plan = rig.run();
  CHECK(rig.json(kMoeFile) == nlohmann::json{{"1", triton_config(16)}, {"64", triton_config(32)}});
  CHECK(rig.json("E=128,N=768,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128,64].json").size() == 1);
  CHECK(rig.json("N=512,K=7168,device_name=NVIDIA_H200_NVL,dtype=fp8_w8a8,block_shape=[128,128].json") ==
        nlohmann::json{{"8", triton_config(128)}});
  CHECK(says(plan.warnings.back(), "no key near M = 4,8,16,256,512,1024,2048,4096"));
  CHECK(rig.findings().empty());
  for (const PlannedFile& file : rig.run().files) CHECK(file.action == PlannedFile::Action::keep);
  CHECK(says(rig.refusal({.layout = Layout::flat}), "--layout vllm"));
}

TEST_CASE("an export over vLLM's file keeps its other M, but no config that was wrong") {
  LibraryRig rig;
  nlohmann::json old{{"triton_version", "3.5.0"},
                     {"1", triton_config(64)},
                     {"16", triton_config(256)},
                     {"512", triton_config(128)},
                     {"1024", triton_config(128)}};
  rig.put(kMoeFile, old.dump());
  rig.win("vllm:fused_moe", kMoeKey, 1, triton_config(16), triton_config(256));
  rig.effort = Effort::cut_short;
  rig.win("vllm:fused_moe", kMoeKey, 512, triton_config(32));
  CHECK(rig.run().files.at(0).changes.size() == 3);
  old["1"] = triton_config(16);
  old.erase("16");
  CHECK(rig.json(kMoeFile) == old);

  rig.put(kMoeFile, R"({"_meta": {}})");
  CHECK(says(rig.refusal(), "_meta"));
}

TEST_CASE("problems that share a name of vLLM's are refused until one is chosen") {
  LibraryRig rig;
  rig.win("vllm:fused_moe", kMoeKey, 1, triton_config(16));
  rig.win("vllm:fused_moe", "N=768 K=2048 dtype=bf16 E=128 topk=4", 1, triton_config(32));
  CHECK(says(rig.refusal(), "topk=4"));
  CHECK(says(rig.refusal({.choice = ProblemKey::parse("K=2048")}), "--set"));
  CHECK_FALSE(is_present(rig.root() / kMoeFile));
  rig.run({.choice = ProblemKey::parse("topk=4")});
  CHECK(rig.json(kMoeFile)["1"] == triton_config(32));
}

TEST_CASE("SGLang's files hold what vLLM's launcher really launched") {
  LibraryRig rig;
  nlohmann::json measured = triton_config(16, 256);
  measured["SPLIT_K"] = 1;
  rig.win("vllm:fused_moe", "N=256 K=2048 E=512 topk=8 quant=fp8_w8a8 block_n=128 block_k=128", 4, measured);
  CHECK(says(rig.refusal({.nearest_layout = Library::sglang, .triton_version = "3.6/../x"}),
             "numbers and dots"));

  const std::string name =
      "E=512,N=256,device_name=NVIDIA_H200_NVL,dtype=fp8_w8a8,block_shape=[128, 128].json";
  rig.put("configs/triton_3_9_0/" + name, nlohmann::json{{"64", triton_config(32)}}.dump());
  rig.put("configs/triton_3_10_0/" + name, nlohmann::json{{"64", triton_config(64)}}.dump());
  CHECK(says(rig.run({.nearest_layout = Library::sglang}).warnings.front(), "--triton-version"));
  CHECK(rig.json("configs/triton_3_6_0/" + name) ==
        nlohmann::json{{"4", triton_config(16, 128)}, {"64", triton_config(64)}});
  CHECK(rig.findings().empty());
}

TEST_CASE("a config that the library could not launch is not exported") {
  LibraryRig rig;
  rig.win("vllm:block_fp8", "N=512 K=7168", 8, triton_config(16, 256));
  CHECK(says(rig.refusal(), "BLOCK_SIZE_K is 256"));
}

TEST_CASE("AITER's families get its names and bounds, and its default where nothing was measured") {
  LibraryRig rig;
  const nlohmann::json split{{"BLOCK_SIZE_M", 16}, {"NUM_KSPLIT", 8}};
  rig.win("aiter:GEMM-A16W16", "N=256 K=512 dtype=bf16", 20, split);
  rig.database().record(rig.provenance,
                        {"aiter:GEMM-A16W16", 20, ProblemKey::parse("N=256 K=512 dtype=bf16")},
                        StoredBucket{11, 20, true});
  CHECK(says(rig.refusal({.bounds = {20}}), "asks only for the bounds"));
  CHECK(says(rig.refusal({.nearest_layout = Library::vllm}), "--layout flat"));
  rig.run();
  CHECK(rig.json("gemm/90-GEMM-A16W16.json")["any"]["NUM_KSPLIT"] == 1);
  CHECK_FALSE(rig.json("gemm/90-GEMM-A16W16-N=256-K=512.json")["_meta"].contains("bounds"));
  CHECK(rig.findings().empty());

  std::filesystem::remove_all(rig.root());
  const std::string theirs = R"({"any": {"BLOCK_SIZE_M": 256, "NUM_KSPLIT": 1, "kpack": 2}})";
  rig.put("gemm/90-GEMM-A16W16.json", theirs);
  rig.run();
  CHECK(rig.text("gemm/90-GEMM-A16W16.json") == theirs);
  const auto at = [&](std::int64_t m) {
    return ConfigTree(rig.root()).lookup({"90", "GEMM-A16W16", {}, 0, m, 256, 512}).value().config();
  };
  CHECK((at(17) == split && at(32) == split));
  CHECK((at(16)["kpack"] == 2 && at(33)["kpack"] == 2));
}

TEST_CASE("two libraries' tables never share a tree") {
  LibraryRig rig;
  rig.tune(16, {{1, 10}});
  rig.win("aiter:GEMM-A8W8", "N=256 K=512", 16, triton_config(16));
  rig.win("vllm:fused_moe", kMoeKey, 1, triton_config(16));
  CHECK(says(rig.refusal(), "--library tilesweep, --library aiter or --library vllm"));
  const std::array libraries{Library::tilesweep, Library::aiter, Library::vllm};
  for (const Library first : libraries) {
    std::filesystem::remove_all(rig.root());
    CHECK(rig.run({.library = first}).files.size() == (first == Library::vllm ? 1 : 2));
    for (const Library second : libraries)
      CHECK(says(rig.refusal({.library = second}), "a tree of its own") == (second != first));
  }
}

}  // namespace
}  // namespace tilesweep
