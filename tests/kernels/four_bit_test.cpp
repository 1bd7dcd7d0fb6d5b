// The 4-bit families in the harness: the CPU kernel, the portable one on a GPU, and what verification
// catches.
#include <set>

#include "kernels/portable_cases.h"

namespace tilesweep::portable {
namespace {

Call four_bit_call(const Family& family, std::int64_t m, std::string_view key) {
  return family.call_for({family.name, m, ProblemKey::parse(key)});
}

Harness& four_bit_cpu() {
  static Harness* const harness = new Harness(*open_device("cpu").release());
  return *harness;
}

KernelCase cpu_case(const Family& family, const Call& call) {
  return {family.default_config(8, "cpu"), call};
}

// Launches another plan on weights in which some bits of one byte are flipped.
class MutatedWeights final : public Plan {
 public:
  MutatedWeights(const Plan& plan, std::size_t offset, u8 bits) : plan_(plan), offset_(offset), bits_(bits) {}

  void launch(const Operands& operands, Stream stream) const override {
    u8& byte = static_cast<u8*>(const_cast<void*>(operands.w))[offset_];
    byte ^= bits_;
    plan_.launch(operands, stream);
    byte ^= bits_;
  }

 private:
  const Plan& plan_;
  std::size_t offset_;
  u8 bits_;
};

// Between them they have each format, type and kind of group, and ragged panels and records.
const std::vector<std::pair<const char*, const char*>> kFourBitLayers{
    {"GEMM-A16W4", "N=40 K=2880 dtype=bf16 bias=true group_size=32 zero_points=true"},
    {"GEMM-A16W4", "N=17 K=203 dtype=fp16 group_size=K zero_points=true"},
    {"GEMM-A16WFP4", "N=100 K=2880 dtype=fp16 bias=true"},
    {"GEMM-A16WNVFP4", "N=33 K=1040 dtype=bf16"},
    {"GROUPED_GEMM-A16W4", "N=24 K=640 dtype=fp16 groups=5"},
    {"GROUPED_GEMM-A16WFP4", "N=7 K=32 dtype=bf16 groups=4"},
    {"GROUPED_GEMM-A16WNVFP4", "N=113 K=144 dtype=fp16 groups=3"}};

TEST_CASE("the CPU kernel takes every 4-bit format", "[four_bit]") {
  std::vector<KernelCase> cases;
  cases.reserve(kFourBitLayers.size());
  for (const auto& [name, key] : kFourBitLayers)
    cases.push_back(cpu_case(family_named(name), four_bit_call(family_named(name), 13, key)));
  compile_cases(cases, *open_compiler(Backend::cpu, "cpu"));
  for (std::size_t i = 0; i < cases.size(); ++i)
    check_cases(four_bit_cpu(), *family_named(kFourBitLayers[i].first).operation, {cases[i]});
}

TEST_CASE("the exact data shows one wrong code, scale or zero point, wherever it is", "[four_bit]") {
  const auto [name, key] = GENERATE(table<const char*, const char*>(
      {{"GEMM-A16W4", "N=16 K=512 dtype=bf16 bias=true group_size=32 zero_points=true"},
       {"GEMM-A16WFP4", "N=16 K=512 dtype=fp16 bias=true"},
       {"GEMM-A16WNVFP4", "N=16 K=512 dtype=bf16"}}));
  const Family& family = family_named(name);
  const Call call = four_bit_call(family, 6, key);
  const four_bit::Layout layout = format_of(family).packed_layout(call);
  const auto plan = four_bit_cpu().plan(cpu_case(family, call).config, call);
  Testbed testbed(four_bit_cpu(), *family.operation, call);
  REQUIRE_FALSE(testbed.verify(*plan, DataSet::exact));

  // The lowest bit of a code or a zero point is the least that it can be wrong by.
  std::vector<std::pair<int, u8>> flips;
  for (int i = 0; i < 2 * four_bit::kCodeBytes; ++i) {
    const int bit = std::countr_zero(four_bit::word_with(layout.format, 1, i % 8));
    flips.emplace_back(i / 8 * 4 + bit / 8, 1 << bit % 8);
  }
  const u8 doubles_scale = std::array<u8, 4>{0, 0x80, 0x01, 0x08}.at(static_cast<int>(layout.format));
  for (int i = four_bit::kCodeBytes; i < layout.zeros_offset(); i += layout.scale_bytes())
    flips.emplace_back(i, doubles_scale);
  for (int i = layout.zeros_offset(); i < layout.record_bytes(); ++i) flips.emplace_back(i, 0x01);
  const auto missed = std::ranges::count_if(flips, [&](const auto& flip) {
    const MutatedWeights mutant(*plan, layout.record_bytes() + flip.first, flip.second);
    return !testbed.verify(mutant, DataSet::exact);
  });
  INFO(name);
  CHECK(missed == 0);
}

TEST_CASE("the exact data has every code and zero point, and MXFP4's leaves the range of fp16",
          "[four_bit]") {
  const auto data_of = [](const char* name, const char* key, DataSet set) {
    const Family& family = family_named(name);
    const std::vector<std::int32_t> ends{1};
    return make_test_data(four_bit_cpu(), *family.operation, four_bit_call(family, 1, key), set, ends);
  };
  const TestData int4 = data_of("GEMM-A16W4", "N=256 K=128 group_size=64 zero_points=true", DataSet::exact);
  const four_bit::Layout layout{four_bit::Format::int4, 64, true};
  std::set<int> codes;
  std::set<int> zeros;
  for (std::int64_t panel = 0; panel < 16; ++panel) {
    const u8* record = static_cast<const u8*>(int4.inputs.w) + panel * layout.record_bytes();
    codes.insert(record, record + four_bit::kCodeBytes);
    zeros.insert(record + layout.zeros_offset(), record + layout.record_bytes());
  }
  CHECK(codes.size() == 256);
  CHECK(zeros.size() == 16);

  const auto row_scales = [&](DataSet set) {
    const TestData data = data_of("GEMM-A16WFP4", "N=64 K=256 dtype=fp16", set);
    return std::set<float>(data.inputs.w_scale, data.inputs.w_scale + 64);
  };
  CHECK(*row_scales(DataSet::exact).rbegin() > 0x1p20F);
  CHECK(*row_scales(DataSet::random).rbegin() < 0x1p-16F);
}

TEST_CASE("the portable kernel takes every 4-bit format on a GPU", "[four_bit][gpu]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  const DeviceInfo& device = gpu_harness()->device().info();
  std::map<const Family*, std::vector<KernelCase>> cases;
  unsigned seed = 0;
  for (const Family* family : families_on(device.arch, true)) {
    const int tilings = format_of(*family).packed == four_bit::Format::int4 ? 8 : 4;
    EdgeCases maker(*family, device.arch, 128 * 128, seed += tilings);
    for (int i = 0; i < tilings; ++i) {
      const Tiling tiling = maker.next_tiling();
      cases[family].push_back(maker.ragged(3, 3, 2 * tiling.splits + maker.below(4), 9));
    }
  }
  if (cases.empty()) SKIP_TEST("the portable kernel does not run on this GPU");
  for (const auto& [name, key] : kFourBitLayers) {
    const Family& family = family_named(name);
    const SearchSpace* kernel = config_of(family, {}).space;
    cases[&family].push_back(
        {{kernel, kernel->default_values(16, device.arch)}, four_bit_call(family, 13, key)});
  }

  // Everything compiles at once, which keeps every core busy.
  std::vector<KernelCase> all;
  std::map<std::string, Program> distinct;
  for (const auto& [family, own] : cases) {
    all.insert(all.end(), own.begin(), own.end());
    for (const Program& program : harness_programs(*family->operation)) distinct[program.text] = program;
  }
  const auto compiler = open_compiler(device.backend, device.arch);
  const std::vector jobs(distinct.begin(), distinct.end());
  parallel_for(jobs.size(),
               [&](std::size_t i) { CompileCache(compiler->identity()).get(jobs[i].second, *compiler); });
  compile_cases(all, *compiler);
  for (const auto& [family, own] : cases) {
    INFO(family->name);
    check_cases(*gpu_harness(), *family->operation, own);
  }
}

}  // namespace
}  // namespace tilesweep::portable
