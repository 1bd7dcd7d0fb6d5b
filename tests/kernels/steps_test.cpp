#include "families/silu_mul/silu_mul.h"

#include <cmath>

#include "helpers/gpu.h"

namespace tilesweep::silu_mul {
namespace {

Call activation_call(std::int64_t m, std::string_view key) {
  return family().call_for({family().name, m, ProblemKey::parse(key)});
}

std::vector<Call> awkward_calls() {
  std::vector<Call> calls;
  for (const char* key : {"K=1", "K=8 dtype=fp16", "K=1001 layout=interleaved", "K=4104",
                          "K=520 dtype=fp16 layout=interleaved"})
    calls.push_back(activation_call(9, key));
  for (const int padding : {8, 3}) {
    Call& strided = calls.emplace_back(activation_call(5, "K=264"));
    strided.lda += padding;
    strided.ldd += 3 * padding;
  }
  calls.emplace_back(activation_call(5, "K=264")).inputs_aligned = false;
  calls.emplace_back(activation_call(5, "K=264")).output_aligned = false;
  return calls;
}

// Each call gets up to `count` of its candidates, and not the same ones as the call before.
void check_calls(Harness& harness, const std::vector<Call>& calls, std::size_t count) {
  std::vector<KernelCase> cases;
  for (const Call& call : calls) {
    const std::vector<Config> all = family().candidates(call, harness.device().info());
    for (std::size_t i = 0; i < std::min(count, all.size()); ++i)
      cases.push_back({all[cases.size() % all.size()], call});
  }
  check_cases(harness, *family().operation, cases);
}

TEST_CASE("the gated activation on the CPU", "[silu_mul]") {
  const auto cpu = open_device("cpu");
  Harness harness(*cpu);
  check_calls(harness, awkward_calls(), 1);
}

TEST_CASE("the gated activation on a GPU", "[silu_mul][gpu]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  check_calls(*gpu_harness(), awkward_calls(), 4);
  check_calls(*gpu_harness(), {activation_call(4096, "K=14336"), activation_call(70'001, "K=768")}, 9);
}

TEST_CASE("the gated activation follows its definition at every bf16 gate", "[silu_mul]") {
  constexpr int kGates = 1 << 16;
  const bool interleaved = GENERATE(false, true);
  Call call = activation_call(1, interleaved ? "K=65536 layout=interleaved" : "K=65536");
  call.inputs_aligned = false;
  std::vector<Bf16> x(2 * kGates, from_float<Bf16>(-0.75F));
  for (int i = 0; i < kGates; ++i) x[interleaved ? 2 * i : i].bits = i;
  std::vector<Bf16> y(kGates);
  const auto cpu = open_device("cpu");
  Harness(*cpu)
      .plan(family().default_config(1, "cpu"), call)
      ->launch({.a = x.data(), .d = y.data()}, nullptr);

  int wrong = 0;
  for (int i = 0; i < kGates; ++i) {
    const double gate = to_float(Bf16{static_cast<u16>(i)});
    const double expected = gate / (1 + std::exp(-gate)) * -0.75;
    const double found = to_float(y[i]);
    const bool close = std::abs(found - expected) <= 0.004 * std::abs(expected) + 1e-30;
    wrong += close || found == expected || (std::isnan(found) && std::isnan(expected)) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a mutant of the gated activation is caught", "[silu_mul]") {
  const auto [right, wrong, complaint] = GENERATE(table<std::string, std::string, std::string>({
      {"silu(gate) * up", "silu(up) * gate", "on exact data, D[0, "},
      {"silu(gate) * up", "to_float(from_float<ELEMENT>(silu(gate))) * up", "on random data"},
      {"1.44269504f", "1.44f", "expected"},
      {"first < k; first +=", "first < k - 1; first +=", "D[0, 100] is unwritten"},
      {"row < m; ++row", "row <= m; ++row", "past the end"},
  }));
  const Call call = activation_call(7, "K=101");
  const Config config = family().default_config(1, "cpu");
  Program mutant = *config.program(call);
  mutant.text.replace(mutant.text.rfind(right), right.size(), wrong);

  const auto cpu = open_device("cpu");
  Harness harness(*cpu);
  const auto plan = config.kernel().plan(config.values, call, *cpu, harness.load(mutant));
  const std::optional<Mismatch> mismatch = Testbed(harness, *family().operation, call).verify(*plan);
  REQUIRE(mismatch);
  CHECK_THAT(mismatch->log, mentions(complaint));
}

TEST_CASE("the gated activation compiles for GPUs", "[silu_mul]") {
  const auto [backend, arch] = GENERATE(std::pair(Backend::cuda, "sm90"), std::pair(Backend::hip, "gfx942"));
  const std::unique_ptr<Compiler> compiler = gpu_compiler(backend, arch);
  if (!compiler) SKIP_TEST(fmt::format("there is no compiler for {}", arch));
  for (const char* key : {"K=4096", "K=7 dtype=fp16 layout=interleaved"})
    CHECK_FALSE(
        compiler->compile(*family().default_config(512, arch).program(activation_call(1, key))).empty());
}

}  // namespace
}  // namespace tilesweep::silu_mul
