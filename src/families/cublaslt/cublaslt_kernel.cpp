#include "families/cublaslt/cublaslt_kernel.h"

#include "families/cublaslt/matmul.h"
#include "families/fields.h"
#include "families/gemm_traits.h"

namespace tilesweep {
namespace cublaslt {
namespace {

constexpr int kCandidates = 8;

// An algorithm has no name, so a config gives its rank among those that the heuristics offer. Ranks change
// with M and with the release, so it gives those too. All zeros is the default at every M, in any release.
struct Choice {
  int rank = 0;
  int ranked_at_m = 0;
  int version = 0;
};

const Fields<Choice>& fields() {
  static const Fields<Choice> all{{&Choice::rank, {"ALGORITHM", {0, 1, 2, 3, 4, 5, 6, 7}}},
                                  {&Choice::ranked_at_m, Parameter::count("RANKED_AT_M")},
                                  {&Choice::version, Parameter::count("LIBRARY_VERSION")}};
  return all;
}

// Absent if this release ranks differently, or the algorithm does not take this M.
std::optional<Heuristic> ranked_algorithm(const Choice& choice, Call call, Matmul& matmul) {
  if (choice.ranked_at_m == 0 || choice.version != installed_version()) return std::nullopt;
  call.m = choice.ranked_at_m;
  std::vector<Heuristic> offered = Matmul({}, call).algorithms(Algorithms::exact, kCandidates);
  if (choice.rank >= std::ssize(offered) || !matmul.adopt(offered[choice.rank])) return std::nullopt;
  return offered[choice.rank];
}

class CublasLtKernel final : public Kernel {
 public:
  std::string_view name() const override { return "cublaslt"; }
  Origin origin() const override { return Origin::vendor; }
  bool is_installed() const override { return installed_version() != 0; }
  // Earlier architectures have no bf16, and none of the other kernels.
  bool runs_on(std::string_view arch) const override {
    return arch.starts_with("sm") && (arch.size() > 4 || arch >= "sm80");
  }
  const std::vector<Parameter>& parameters() const override { return fields().parameters(); }

  std::string hash() const override {
    static const std::string hash = gemm_code_hash("cublaslt", {});
    return hash;
  }

  std::optional<ConfigError> check_config(const Values& values, std::string_view /*arch*/) const override {
    const Choice choice = fields().read(values);
    if (choice.rank != 0 && choice.ranked_at_m == 0) return {{"RANKED_AT_M", "must be set if ALGORITHM is"}};
    return std::nullopt;
  }

  std::optional<std::string> why_unsupported(const Call& call) const override {
    if (call.gated()) return "it has no gated activations";
    if (!call.inputs_aligned || !call.output_aligned || !call.bias_aligned)
      return "the operands must start at multiples of 16 bytes";
    // Its kernels for other sizes round the product before they add the bias.
    if (call.bias && (call.n | call.k | call.lda | call.ldw | call.ldd) % 8 != 0)
      return "with a bias, N, K and the row strides must be multiples of 8";
    return std::nullopt;
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo& /*device*/) const override {
    std::vector<Values> all{fields().write({})};
    for (int rank = 1; rank < kCandidates; ++rank)
      all.push_back(fields().write({rank, static_cast<int>(call.m), installed_version()}));
    return all;
  }

  double estimate_us(const Values&, const Call&, const DeviceInfo&) const override { return 0; }
  Values default_values(std::int64_t, std::string_view) const override { return fields().write({}); }
  std::optional<Program> program(const Values&, const Call&) const override { return std::nullopt; }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& /*device*/,
                             std::shared_ptr<const Function> /*function*/) const override {
    const auto matmul = std::make_shared<Matmul>(GemmFormat{}, call);
    if (const auto ranked = ranked_algorithm(fields().read(values), call, *matmul))
      return make_plan(matmul, *ranked);
    const std::vector<Heuristic> offered = matmul->algorithms(Algorithms::exact, 1);
    if (offered.empty()) throw DeviceError("cuBLASLt has no algorithm for {}x{}x{}", call.m, call.n, call.k);
    return make_plan(matmul, offered.front());
  }
};

}  // namespace
}  // namespace cublaslt

std::shared_ptr<const Kernel> make_cublaslt_kernel() { return std::make_shared<cublaslt::CublasLtKernel>(); }

}  // namespace tilesweep
