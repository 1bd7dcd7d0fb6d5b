// Seeded fuzzing: a damaged file gives sound shapes or a one-line UsageError. TILESWEEP_FUZZ_ROUNDS lengthens
// the run, which is worth doing under the address and undefined-behaviour sanitisers.
#include <functional>
#include <random>

#include "problem/listed_shapes.h"
#include "problem/models/model.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep {
namespace {

std::string mutated(std::string text, std::mt19937& random) {
  static const std::vector<std::string> tokens{",",
                                               ";",
                                               "\t",
                                               "\"",
                                               "\n",
                                               "\r",
                                               "_",
                                               " ",
                                               "\\",
                                               "-",
                                               "0",
                                               ".0",
                                               "#",
                                               "=",
                                               "[]",
                                               "{}",
                                               "null",
                                               "true",
                                               "1e99",
                                               "2147482624",
                                               "9223372036854775807",
                                               "\xEF\xBB\xBF",
                                               "\xFF",
                                               "hipblaslt-bench ",
                                               "TunableOp_"};
  for (auto edits = 1 + random() % 3; edits > 0; --edits) {
    const std::size_t at = random() % (text.size() + 1);
    const std::string& token = tokens[random() % tokens.size()];
    switch (random() % 5) {
      case 0:
        text.erase(at, random() % 12);
        break;
      case 1:
        text.insert(at, token);
        break;
      case 2:
        text.insert(at, text.substr(random() % (text.size() + 1), random() % 40));
        break;
      case 3:
        text.replace(at, 1, 1, static_cast<char>(random()));
        break;
      default:  // A whole number, which keeps most files well-formed.
        if (const std::size_t start = text.find_first_of("123456789", at); start != std::string::npos) {
          text.replace(start, text.find_first_not_of("0123456789", start) - start, token);
        }
    }
  }
  return text;
}

void fuzz_reader(const std::string& sample,
                 const std::function<std::vector<Shape>(const std::string&)>& read) {
  REQUIRE_FALSE(read(sample).empty());
  std::mt19937 random(sample.size());
  const int rounds = std::stoi(environment("TILESWEEP_FUZZ_ROUNDS").value_or("1000"));
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::string text = mutated(sample, random);
    CAPTURE(text);
    try {
      for (const Shape& shape : read(text)) {
        REQUIRE((shape.m >= 0 && (std::min(shape.n, shape.k) >= 1 || !shape.unservable.empty()) &&
                 std::max({shape.m, shape.n, shape.k}) <= kMaxExtent));
      }
    } catch (const UsageError& error) {
      REQUIRE(std::string_view(error.what()).find_first_of("\r\n") == std::string_view::npos);
      ++refused;
    }
  }
  CHECK((refused > 0 && refused < rounds));
}

TEST_CASE("damaged shape files") {
  for (const char* sample :
       {"Title\nB;M;N;K;bias;dtype;outdtype\n1;16;\"4096\";512;True;torch.bfloat16;bf16\n",
        "family,dtype,M,N,K,groups,bias\nGROUPED_GEMM-A16W16,fp16,3,256,512,32,false\n",
        "Validator,A,1\nGemmStridedBatchedTunableOp_Half_TN,tn_8_2_4_B_32\n"
        "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_8_2_4_ld_4_4_8_rw_1_bias_None,Default,0."
        "1\n",
        "hipblaslt-bench -m 64 -n 24 -k 128 --transA T --transB N \\\n --a_type f8_r --scaleA 2 "
        "--batch_count 1\n",
        "Adesc=[type=R_16F rows=8 cols=4] Bdesc=[rows=8 cols=2] Ddesc=[rows=4 cols=2] "
        "computeDesc=[transa=OP_T]\n",
        "- { function: matmul, M: 4, N: 2,\n  K: 8, transA: T, scaleA: 2 }\n",
        "rocblas_hgemm_batched,T,N,4,2,8,1,0x1,8,1\n",
        "[0]:transA,transB,m,n,k,ldc,a_type\nT,N,4,2,8,4,f16_r\n",
        "shape is B:1, M:2, N:4, K:8 dtype='torch.float16' bias=True\n"}) {
    fuzz_reader(sample, shapes_in);
  }
}

TEST_CASE("damaged model configs") {
  const auto read = [](const std::string& text) {
    std::vector<Shape> shapes;
    for (const ModelLayer& layer : parse_model(text, 2)) shapes.push_back(layer.shape);
    return shapes;
  };
  fuzz_reader(
      R"({"text_config": {"model_type": "deepseek_v32", "num_hidden_layers": 2, "first_k_dense_replace": 1},
      "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128], "ignored_layers": ["*.1.mlp"]}})",
      read);
  fuzz_reader(
      R"({"text_config": {"model_type": "gemma4_text", "num_hidden_layers": 2, "num_kv_shared_layers": 1,
      "layer_types": ["full_attention"], "per_layer_config": {"1": {"head_dim": 64}}, "attention_k_eq_v": true}})",
      read);
  fuzz_reader(
      R"({"text_config": {"model_type": "qwen3_next", "num_hidden_layers": 2, "num_experts": 4, "mlp_only_layers": [1]},
      "quantization_config": {"quant_method": "compressed-tensors", "ignore": ["re:.*layers.1.mlp$"],
      "config_groups": {"g": {"weights": {"type": "float", "num_bits": 8},
      "input_activations": {"type": "float", "num_bits": 8}}}}})",
      read);
}

}  // namespace
}  // namespace tilesweep
