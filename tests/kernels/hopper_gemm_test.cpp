#include <random>

#include "device/cuda/cuda.h"
#include "families/hopper/tiling.h"
#include "helpers/gpu.h"
#include "helpers/products.h"

namespace tilesweep::hopper {
namespace {

// Seeded tilings that take every kind in turn, and calls that probe each one's edges.
class CaseMaker {
 public:
  // Gated calls to a grouped family mostly gather their rows too.
  explicit CaseMaker(const Family& family, bool gated = false)
      : family_(family), format_(format_of(family)), gated_(gated) {}

  Tiling next_tiling() {
    const int kind = made_++;
    for (;;) {
      Values values;
      for (const Parameter& parameter : Tiling::parameters())
        values.push_back(parameter.values[below(parameter.values.size())]);
      Tiling tiling = Tiling::from(values);
      // The periods have no common factor, so the kinds meet in ever new combinations.
      tiling.swap = format_.is_four_bit() ? 1 : kind % 2;
      tiling.set_cluster(kind % 7 % static_cast<int>(kClusterShapes.size()));
      const bool split = kind % 3 == 0 && !format_.grouped;
      tiling.splits = split ? std::max(tiling.splits, 2) : 1;
      tiling.dynamic = !split && kind % 5 < 2 ? 1 : 0;
      tiling.ping_pong = !split && kind % 11 % 3 == 1 ? 1 : 0;
      tiling.stream_k = !split && !format_.grouped && kind % 5 >= 2 && kind % 19 % 4 != 0 ? 1 : 0;
      if (kind % 13 != 5) tiling.stages = 2 + below(3);
      if (!split && kind % 17 % 3 != 2) tiling.store_columns = std::max(tiling.store_columns, 64);
      if (!check_tiling(tiling, format_)) return tiling;
    }
  }

  // Odd tile counts with ragged edges for 1 to 2 x stages + 1 K tiles a split, then several waves of tiles.
  void add_cases(const Tiling& tiling, std::vector<KernelCase>& cases) {
    const int k_step = 16 / format_.input_bytes();
    const int n_step = tiling.store_columns > 0 ? 8 : 1 + below(2);
    Call call{.dtype = below(2) == 0 ? DType::bf16 : DType::fp16, .bias = below(2) == 0};
    if (gated_) call.activation = static_cast<Activation>(1 + below(3));
    if (gated_ && format_.grouped) call.top_k = std::array{0, 1, 2, 8}.at(below(4));
    if (format_.packed == four_bit::Format::int4) {
      call.group_size = 32 << below(3);
      call.zero_points = below(2) == 0;
    }
    const auto add = [&](int tiles_m, int tiles_n, int k_tiles) {
      call.m = tiles_m * tiling.block_m - below(tiling.block_m);
      call.n = tiles_n * tiling.block_n - n_step * below(tiling.block_n / n_step);
      call.k = k_tiles * tiling.block_k - 1 - below(tiling.block_k - 1);
      if (format_.is_four_bit()) call.k = round_up(call.k, format_.packed_layout(call).group);
      call.groups = format_.grouped ? 1 + below(tiles_n > 9 ? 8 : 70) : 1;
      if (gated_) call.n = round_up(call.n, format_.block_scaled() ? 2 * kScaleBlock : 2 * kGateRun);
      call.m = round_up(call.m, std::max(call.top_k, 1));
      call.groups = std::max<std::int64_t>(call.groups, call.top_k);
      call.lda = round_up(call.k, k_step) + k_step * below(2);
      call.ldw = round_up(call.k, k_step) + k_step * below(2);
      call.ldd = call.output_columns() + n_step * below(2);
      call.a_scale_per_row = !format_.row_scaled() || below(4) != 0;
      call.w_scale_per_row = !format_.row_scaled() || below(4) != 0;
      cases.push_back({{family_.spaces_for("sm90").front(), tiling.values()}, call});
    };
    for (int k_tiles = 1; k_tiles <= 2 * tiling.stages + 1; ++k_tiles) {
      add(1 + 2 * below(2), 1 + 2 * below(3), k_tiles);
      if (tiling.splits > 1) add(1 + below(3), 1 + below(5), k_tiles * tiling.splits + below(2));
    }
    add(27, 35, 3);
    add(9, 41, 12);
    if (tiling.stream_k != 0) {
      for (const int tiles_n : {13, 19, 31, 53}) add(11, tiles_n, 19 + below(9));
      add(12, 17, 24);
    }
    // Enough block scales for TMA to load them, with splits that begin inside a chunk.
    if (format_.block_scaled()) add(4, 2, 36);
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  const Family& family_;
  GemmFormat format_;
  bool gated_;
  std::mt19937 random_{11};
  int made_ = 0;
};

std::vector<KernelCase> cases_for(const Family& family, int tilings, bool gated = false) {
  CaseMaker maker(family, gated);
  std::vector<KernelCase> cases;
  for (int i = 0; i < tilings; ++i) maker.add_cases(maker.next_tiling(), cases);
  return cases;
}

std::vector<KernelCase> edge_cases(const Family& family) {
  return cases_for(family, family.name == kGemmA16W16 || family.name == kGemmA8W8Blockscale ? 42 : 14);
}

const Family& gemm_family_at(int index) {
  constexpr std::array kNames{"GEMM-A16W16",
                              "GEMM-A8W8",
                              "GEMM-A8W8_BLOCKSCALE",
                              "GROUPED_GEMM-A16W16",
                              "GROUPED_GEMM-A8W8_BLOCKSCALE",
                              "GROUPED_GEMM-A8W8",
                              "GEMM-A16W4",
                              "GEMM-A16WFP4",
                              "GEMM-A16WNVFP4",
                              "GROUPED_GEMM-A16W4",
                              "GROUPED_GEMM-A16WFP4",
                              "GROUPED_GEMM-A16WNVFP4"};
  return family_named(kNames.at(index));
}

Harness* hopper_harness() {
  Harness* harness = gpu_harness();
  return harness != nullptr && harness->device().info().arch == "sm90" ? harness : nullptr;
}

}  // namespace

TEST_CASE("the Hopper kernel compiles") {
  std::unique_ptr<Compiler> compiler;
  try {
    compiler = open_nvrtc("sm90");
  } catch (const Error& error) {
    SKIP_TEST(error.what());
  }
  const Family& family = gemm_family_at(GENERATE(range(0, 10)));
  std::array makers{CaseMaker(family), CaseMaker(family, true)};
  std::vector<KernelCase> sample;
  for (int i = 0; i < 4; ++i) {
    std::vector<KernelCase> cases;
    CaseMaker& maker = makers.at(i % 2);
    maker.add_cases(maker.next_tiling(), cases);
    sample.push_back(cases.back());
  }
  CHECK_NOTHROW(compile_cases(sample, *compiler));
}

TEST_CASE("every kind of Hopper config is right at every edge", "[gpu]") {
  if (hopper_harness() == nullptr) SKIP_TEST("there is no Hopper GPU");
  const Family& family = gemm_family_at(GENERATE(range(0, 6)));
  INFO(family.name);
  check_cases(*hopper_harness(), *family.operation, edge_cases(family));
}

TEST_CASE("every kind of Hopper config is right on 4-bit weights", "[gpu][four_bit]") {
  if (hopper_harness() == nullptr) SKIP_TEST("there is no Hopper GPU");
  const Family& family = gemm_family_at(GENERATE(range(6, 12)));
  INFO(family.name);
  check_cases(*hopper_harness(), *family.operation, cases_for(family, format_of(family).grouped ? 5 : 12));
}

TEST_CASE("every kind of Hopper config is right on gated and gathered calls", "[gpu][gated]") {
  if (hopper_harness() == nullptr) SKIP_TEST("there is no Hopper GPU");
  const Family& family = gemm_family_at(GENERATE(range(0, 12)));
  INFO(family.name);
  check_cases(*hopper_harness(), *family.operation,
              cases_for(family, format_of(family).is_four_bit() ? 4 : 10, true));
}

TEST_CASE("every legal Hopper config can serve a gated, gathered call with a bias") {
  const Family& family = gemm_family_at(GENERATE(range(0, 12)));
  const GemmFormat format = format_of(family);
  const Call call{.bias = true, .activation = Activation::silu, .top_k = format.grouped ? 8 : 0};
  CaseMaker maker(family);
  for (int i = 0; i < 300; ++i) {
    Tiling config = maker.next_tiling();
    config.stages = std::max(config.stages, most_stages(config, format, kSharedLimit));
    const Tiling running = for_call(config, format, call);
    INFO(family.name << ": " << Config({family.spaces.front().get(), config.values()}).text());
    const Resources resources(running, format);
    REQUIRE(shared_layout(running, format).total <= kSharedLimit);
    REQUIRE(running.block_n % (2 * kGateRun * running.cluster_shape().m) == 0);
    REQUIRE(
        (resources.registers_fit && resources.slices >= 1 && resources.threads <= 32 * (running.warps + 4)));
    REQUIRE(for_call(running, format, call) == running);
  }
}

// See Arguments::zeros.
TEST_CASE("FP8 tiles of two row blocks keep their first MMA", "[gpu]") {
  if (hopper_harness() == nullptr) SKIP_TEST("there is no Hopper GPU");
  const Family& family = gemm_family_at(GENERATE(1, 2));
  std::vector<KernelCase> cases;
  for (const int block_k : {128, 256}) {
    for (const int host_tail : {0, 1}) {
      for (const int block_n : {96, 128}) {
        const Tiling tiling{.block_m = 128, .block_n = block_n, .block_k = block_k, .host_tail = host_tail};
        for (const int k : {128, 640})
          cases.push_back(
              {{family.spaces.front().get(), tiling.values()}, dense_call({.m = 200, .n = 264, .k = k})});
      }
    }
  }
  check_cases(*hopper_harness(), *family.operation, cases);
}

// Small enough to run under compute-sanitizer.
TEST_CASE("a sample of Hopper configs is right", "[gpu][sample]") {
  if (hopper_harness() == nullptr) SKIP_TEST("there is no Hopper GPU");
  const Family& family = gemm_family_at(GENERATE(range(0, 12)));
  std::vector<KernelCase> cases = cases_for(family, family.name == kGemmA16W16        ? 14
                                                    : format_of(family).is_four_bit() ? 2
                                                                                      : 5);
  std::ranges::copy(cases_for(family, 2, true), std::back_inserter(cases));
  std::erase_if(cases, [](const KernelCase& one) {
    const Tiling tiling = Tiling::from(one.config.values);
    const Partition partition(tiling, one.call);
    return partition.k_tiles != tiling.stages + 2 && (tiling.stream_k == 0 || partition.k_tiles != 24);
  });
  REQUIRE_FALSE(cases.empty());
  check_cases(*hopper_harness(), *family.operation, cases);
}

TEST_CASE("grouped Hopper configs take empty, lone and unused groups", "[gpu]") {
  if (hopper_harness() == nullptr) SKIP_TEST("there is no Hopper GPU");
  const Family& family = gemm_family_at(GENERATE(3, 4));
  const Call call{.m = 700, .n = 392, .k = 528, .groups = 5, .lda = 528, .ldw = 528, .ldd = 392};
  const std::vector<std::vector<std::int32_t>> routings{{0, 0, 0, 0, 0},
                                                        {0, 0, 0, 0, 700},
                                                        {700, 700, 700, 700, 700},
                                                        {1, 1, 2, 699, 700},
                                                        {10, 10, 300, 301, 555}};
  CaseMaker maker(family);
  std::vector<KernelCase> cases;
  for (int i = 0; i < 6; ++i) {
    const Config config{family.spaces_for("sm90").front(), maker.next_tiling().values()};
    for (const auto& ends : routings) cases.push_back({config, call, ends});
  }
  check_cases(*hopper_harness(), *family.operation, cases);
}

}  // namespace tilesweep::hopper
