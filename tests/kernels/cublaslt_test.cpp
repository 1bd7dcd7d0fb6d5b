#include "helpers/gpu.h"
#include "helpers/products.h"

namespace tilesweep {

TEST_CASE("cuBLASLt's configs are right at other M, strides and types than they were ranked for", "[gpu]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  const Family& family = family_named(kGemmA16W16);
  std::vector<Config> configs =
      family.vendor_candidates(dense_call({.m = 96, .n = 520, .k = 4104}), gpu_harness()->device().info());
  if (configs.empty()) SKIP_TEST("cuBLASLt is not installed");
  configs.push_back(configs.back());
  configs.back().values.back() = 1;  // From another release.

  std::vector<KernelCase> cases;
  for (const Config& config : configs) {
    for (const Call& call : {
             Call{.m = 96, .n = 520, .k = 4104, .lda = 4104, .ldw = 4104, .ldd = 520},
             Call{.m = 1, .n = 520, .k = 4104, .lda = 4112, .ldw = 4104, .ldd = 528, .bias = true},
             Call{.m = 777, .n = 520, .k = 4104, .lda = 4104, .ldw = 4104, .ldd = 520, .dtype = DType::fp16},
             Call{.m = 33, .n = 521, .k = 259, .lda = 259, .ldw = 261, .ldd = 521},
         }) {
      cases.push_back({config, call});
    }
  }
  check_cases(*gpu_harness(), *family.operation, cases);
}

}  // namespace tilesweep
