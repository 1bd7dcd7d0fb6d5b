// Gated and gathered products in the CPU and portable kernels, and the harness's data for them.
#include "kernels/emulated_gpu.h"

namespace tilesweep::portable {
namespace {

Harness& gated_cpu() {
  static const std::unique_ptr<Device> device = open_device("cpu");
  static Harness harness(*device);
  return harness;
}

// Each family gets another activation and type. The ups start within a panel, and both they and the gates
// cross into another block of scales. In a grouped family the rows are gathered.
Call gated_call(const Family& family, std::int64_t gates = 139, bool aligned = true) {
  const GemmFormat format = format_of(family);
  const auto position = &family - gemm_families().data();
  const bool int4 = format.packed == four_bit::Format::int4;
  const std::int64_t k = aligned || format.is_four_bit() ? 160 : 147;
  return {.m = format.grouped ? 27 : 11,
          .n = 2 * gates,
          .k = k,
          .groups = format.grouped ? 4 : 1,
          .lda = k + (aligned ? 16 : 2),
          .ldw = k,
          .ldd = gates + 4,
          .dtype = position % 2 == 0 ? DType::fp16 : DType::bf16,
          .bias = format.grouped || position % 2 == 0,
          .inputs_aligned = aligned,
          .zero_points = int4,
          .group_size = int4 ? 32 : 0,
          .activation = static_cast<Activation>(1 + position % 3),
          .top_k = format.grouped ? 3 : 0};
}

std::string fault_of(Harness& harness, const Family& family, const Call& call, const Plan& plan) {
  const std::optional<Mismatch> mismatch = Testbed(harness, *family.operation, call).verify(plan);
  return mismatch ? mismatch->log : "";
}

Config cpu_config(const Family& family) { return family.default_config(1, "cpu"); }

// Changes one byte of an input while a plan runs on the CPU.
class WithFlippedBits final : public Plan {
 public:
  using Place = const void* (*)(const Operands&);
  WithFlippedBits(const Plan& plan, Place place, int bits) : plan_(plan), place_(place), bits_(bits) {}

  void launch(const Operands& operands, Stream stream) const override {
    auto* const byte = static_cast<u8*>(const_cast<void*>(place_(operands)));
    *byte ^= bits_;
    plan_.launch(operands, stream);
    *byte ^= bits_;
  }

 private:
  const Plan& plan_;
  Place place_;
  int bits_;
};

void check_gated_emulated(const EmulatedGpu& gpu, const Family& family, const Tiling& tiling,
                          const Call& call) {
  const KernelCase one{config_of(family, tiling), call};
  INFO(gpu.arch << " " << family.name << " " << one.text());
  REQUIRE_FALSE(check_tiling(tiling, format_of(family), Target::of(gpu.arch)));
  const auto plan = emulated_plan(gated_cpu(), gpu, format_of(family), one, *one.config.program(call));
  const auto mismatch = Testbed(gated_cpu(), *family.operation, call).verify(*plan, DataSet::exact);
  CHECK((mismatch ? mismatch->log : "") == "");
}

constexpr EmulatedGpu kGatedSm90{"sm90", Backend::cuda, "nvidia.h", "__sm90__"};
constexpr EmulatedGpu kGatedGfx950{"gfx950", Backend::hip, "amd.h", "__GFX9__"};
constexpr Tiling kNarrowTiling{.block_m = 32, .block_n = 32, .block_k = 128, .stages = 2, .warps = 4};

}  // namespace

TEST_CASE("the CPU kernel gates and gathers", "[gated]") {
  // The layers of the C interface's tests cover the other formats.
  const Family& family =
      family_named(GENERATE("GEMM-A8W8", "GROUPED_GEMM-A8W8_BLOCKSCALE", "GROUPED_GEMM-A16W4"));
  INFO(family.name);
  const Call call = gated_call(family);
  const auto plan = gated_cpu().plan(cpu_config(family), call);
  CHECK(fault_of(gated_cpu(), family, call, *plan) == "");

  // The exact data shows one weight or one row that is wrong.
  Testbed testbed(gated_cpu(), *family.operation, call);
  const WithFlippedBits weight(
      *plan, [](const Operands& all) { return all.w; }, format_of(family).is_fp8() ? 8 : 1);
  CHECK(testbed.verify(weight, DataSet::exact).has_value());
  if (!call.gathered()) return;
  const WithFlippedBits row(
      *plan, [](const Operands& all) -> const void* { return all.a_rows; }, 1);
  CHECK(testbed.verify(row, DataSet::exact).has_value());
}

TEST_CASE("the portable kernel gates and gathers on emulated GPUs", "[gated][emulated]") {
  const auto check = [](const EmulatedGpu& gpu, const char* name, std::int64_t gates, bool aligned) {
    const Family& family = family_named(name);
    Call call = gated_call(family, gates, aligned);
    call.m = 9;
    call.groups = std::min<std::int64_t>(call.groups, 2);
    check_gated_emulated(gpu, family, kNarrowTiling, call);
  };
  check(kGatedSm90, "GROUPED_GEMM-A8W8_BLOCKSCALE", 123, true);
  check(kGatedSm90, "GROUPED_GEMM-A16W4", 27, true);
  check(kGatedGfx950, "GROUPED_GEMM-A8W8", 20, false);
}

TEST_CASE("every family gates on the CPU and on emulated GPUs", "[.][gated_widely]") {
  for (const Family& family : gemm_families()) {
    INFO(family.name);
    for (const std::int64_t k : {160, 8192}) {
      Call call = gated_call(family);
      call.k = call.lda = call.ldw = k;
      CHECK(fault_of(gated_cpu(), family, call, *gated_cpu().plan(cpu_config(family), call)) == "");
    }
    Call call = gated_call(family, 140, false);
    call.w_scale_per_row = !format_of(family).row_scaled();
    check_gated_emulated(kGatedSm90, family,
                         {.block_m = 64, .block_n = 96, .block_k = 128, .stages = 2, .warps = 4, .splits = 2},
                         call);
    check_gated_emulated(kGatedGfx950, family, kNarrowTiling, gated_call(family));
  }
}

TEST_CASE("the portable kernel gates and gathers", "[gpu][gated]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  const DeviceInfo& gpu = gpu_harness()->device().info();
  std::vector<std::pair<const Family*, std::vector<KernelCase>>> by_family;
  std::vector<KernelCase> all;
  for (const Family& family : gemm_families()) {
    const SearchSpace* const kernel = config_of(family, {}).space;
    if (!kernel->runs_on(gpu.arch)) continue;
    std::vector<KernelCase>& cases = by_family.emplace_back(&family, std::vector<KernelCase>{}).second;
    for (const std::int64_t rows : {1, 1000}) {
      for (const bool aligned : {true, false}) {
        Call call = gated_call(family, aligned ? 704 : 139, aligned);
        call.m = 3 * rows;
        if (aligned) call.k = call.lda = call.ldw = 4096;
        call.w_scale_per_row = aligned || !format_of(family).row_scaled();
        cases.push_back({{kernel, kernel->default_values(rows, gpu.arch)}, call});
      }
    }
    all.insert(all.end(), cases.begin(), cases.end());
  }
  compile_cases(all, *open_compiler(gpu.backend, gpu.arch));
  for (const auto& [family, cases] : by_family) {
    INFO(family->name);
    check_cases(*gpu_harness(), *family->operation, cases);
  }
}

}  // namespace tilesweep::portable
