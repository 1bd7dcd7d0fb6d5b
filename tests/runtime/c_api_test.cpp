#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <thread>
#include <vector>

#include "helpers/testing.h"
#include "tilesweep.h"

namespace {

constexpr std::uint16_t kBf16One = 0x3f80;
constexpr std::uint16_t kBf16Two = 0x4000;
constexpr std::uint16_t kBf16Poison = 0x7fc1;

// Ones times twos over K = 64, which gives 128 everywhere.
struct OnesTimesTwos {
  static constexpr int kN = 24;
  static constexpr int kK = 64;
  static constexpr std::uint16_t kAnswer = 0x4300;

  explicit OnesTimesTwos(std::size_t m) : a(m * kK, kBf16One), d(m * kN, kBf16Poison) {
    args = {.size = sizeof args,
            .backend = TILESWEEP_CPU,
            .m = static_cast<std::int64_t>(m),
            .n = kN,
            .k = kK,
            .a = a.data(),
            .w = w.data(),
            .d = d.data()};
  }
  bool holds(std::uint16_t value) const { return std::ranges::count(d, value) == std::ssize(d); }

  std::vector<std::uint16_t> a;
  std::vector<std::uint16_t> w = std::vector<std::uint16_t>(std::size_t{kN} * kK, kBf16Two);
  std::vector<std::uint16_t> d;
  tilesweep_gemm_args args{};
};

TEST_CASE("threads that start together each get the right product") {
  std::array<bool, 8> right{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (bool& result : right) {
      threads.emplace_back([&result] {
        result = true;
        for (int call = 0; call < 60; ++call) {
          const OnesTimesTwos product(2 + call % 3);
          result &=
              tilesweep_gemm(&product.args, nullptr) == TILESWEEP_OK && product.holds(OnesTimesTwos::kAnswer);
        }
      });
    }
  }
  CHECK(std::ranges::count(right, false) == 0);
}

TEST_CASE("the gaps between strided rows are neither read nor written") {
  OnesTimesTwos product(4);
  product.args.m = 2;
  product.args.lda = std::int64_t{2} * OnesTimesTwos::kK;
  product.args.ldd = std::int64_t{2} * OnesTimesTwos::kN;
  std::fill_n(product.a.begin() + OnesTimesTwos::kK, OnesTimesTwos::kK, kBf16Poison);
  REQUIRE(tilesweep_gemm(&product.args, nullptr) == TILESWEEP_OK);
  for (std::size_t i = 0; i < product.d.size(); ++i) {
    REQUIRE(product.d[i] == (i / OnesTimesTwos::kN % 2 == 0 ? OnesTimesTwos::kAnswer : kBf16Poison));
  }
}

TEST_CASE("a call with no rows succeeds, with neither pointers nor a driver") {
  const tilesweep_gemm_args gemm{.size = sizeof gemm, .n = 8, .k = 8};
  const tilesweep_quantize_args quantization{.size = sizeof quantization, .q_dtype = TILESWEEP_FP8, .k = 8};
  CHECK(tilesweep_gemm(&gemm, nullptr) == TILESWEEP_OK);
  CHECK(tilesweep_quantize(&quantization, nullptr) == TILESWEEP_OK);
}

TEST_CASE("a bad argument is named, and nothing is written") {
  using Args = tilesweep_gemm_args;
  static const float scale = 1;
  static const std::int32_t end = 2;
  const std::vector<std::pair<const char*, void (*)(Args&)>> faults{
      {"args->size is 0", [](Args& args) { args.size = 0; }},
      {"backend is 3", [](Args& args) { args.backend = 3; }},
      {"dtype is 2", [](Args& args) { args.dtype = TILESWEEP_FP32; }},
      {"scaling is -1", [](Args& args) { args.scaling = -1; }},
      {"m is -1", [](Args& args) { args.m = -1; }},
      {"n is 4294967296", [](Args& args) { args.n = std::int64_t{1} << 32; }},
      {"k is 0", [](Args& args) { args.k = 0; }},
      {"lda is 63", [](Args& args) { args.lda = 63; }},
      {"ldd is -24", [](Args& args) { args.ldd = -24; }},
      {"w is null", [](Args& args) { args.w = nullptr; }},
      {"a is not aligned", [](Args& args) { args.a = static_cast<const char*>(args.a) + 1; }},
      {"d is also an input", [](Args& args) { args.a = args.d; }},
      {"scales are given", [](Args& args) { args.a_scale = &scale; }},
      {"a_scale is null", [](Args& args) { args.scaling = TILESWEEP_ROW_SCALED; }},
      {"a scale per tensor", [](Args& args) { args.w_scale_per_tensor = 1; }},
      {"offsets is null", [](Args& args) { args.groups = 1; }},
      {"groups is 0", [](Args& args) { args.offsets = &end; }},
      {"activation is 4", [](Args& args) { args.activation = 4; }},
      {"needs it even", [](Args& args) { args.n = args.activation = TILESWEEP_SILU; }},
  };
  for (const auto& [message, damage] : faults) {
    OnesTimesTwos product(2);
    damage(product.args);
    CHECK(tilesweep_gemm(&product.args, nullptr) == TILESWEEP_INVALID_ARGUMENT);
    CHECK_THAT(tilesweep_last_error(), mentions(message));
    CHECK(product.holds(kBf16Poison));
  }
  CHECK(tilesweep_gemm(nullptr, nullptr) == TILESWEEP_INVALID_ARGUMENT);
  CHECK(tilesweep_warm_up(nullptr, 1, nullptr, 0, nullptr) == TILESWEEP_INVALID_ARGUMENT);
}

TEST_CASE("each thread has its own last error") {
  REQUIRE(tilesweep_quantize(nullptr, nullptr) == TILESWEEP_INVALID_ARGUMENT);
  std::jthread([] {
    const tilesweep_gemm_args unsized{};
    tilesweep_gemm(&unsized, nullptr);
  }).join();
  CHECK(std::string(tilesweep_last_error()) == "args is null");
}

TEST_CASE("a quantisation scales each row to the type's largest value") {
  const std::array<float, 8> x{127, -64, 0, 1, 0, 254, -2, 8};
  std::array<std::int8_t, 8> q{};
  std::array<float, 2> scale{};
  tilesweep_quantize_args args{.size = sizeof args,
                               .backend = TILESWEEP_CPU,
                               .dtype = TILESWEEP_FP32,
                               .q_dtype = TILESWEEP_INT8,
                               .m = 2,
                               .k = 4,
                               .x = x.data(),
                               .q = q.data(),
                               .scale = scale.data()};
  REQUIRE(tilesweep_quantize(&args, nullptr) == TILESWEEP_OK);
  CHECK(q == std::array<std::int8_t, 8>{127, -64, 0, 1, 0, 127, -1, 4});
  CHECK(scale[0] == Approx(1));
  CHECK(scale[1] == Approx(2));
  args.group_size = 64;
  CHECK(tilesweep_quantize(&args, nullptr) == TILESWEEP_INVALID_ARGUMENT);
  CHECK_THAT(tilesweep_last_error(), mentions("group_size is 64"));
}

TEST_CASE("warming up and explaining follow no pointer") {
  const tilesweep_gemm_args args{.size = sizeof args, .backend = TILESWEEP_CPU, .m = 4, .n = 24, .k = 64};
  const std::array list{&args};
  REQUIRE(tilesweep_warm_up(list.data(), list.size(), nullptr, 0, nullptr) == TILESWEEP_OK);
  const char* text = nullptr;
  REQUIRE(tilesweep_explain_gemm(&args, nullptr, &text) == TILESWEEP_OK);
  CHECK(tilesweep_explain_gemm(&args, nullptr, nullptr) == TILESWEEP_INVALID_ARGUMENT);
  const auto choice = nlohmann::json::parse(text);
  CHECK(choice["family"] == "GEMM-A16W16");
  CHECK(choice["tuned"] == false);
  CHECK(choice["config"]["kernel"] == "cpu");
}

}  // namespace
