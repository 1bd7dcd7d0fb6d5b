// The portable GEMM's source, unchanged, on the CPU with each GPU's instructions emulated lane for lane.
#include "kernels/emulated_gpu.h"

namespace tilesweep::portable {
namespace {

void check_emulated(Harness& cpu, const EmulatedGpu& gpu, const Family& family, const KernelCase& one) {
  INFO(gpu.arch << ": " << one.text());
  const auto plan = emulated_plan(cpu, gpu, format_of(family), one, *one.config.program(one.call));
  const std::optional<Mismatch> mismatch =
      Testbed(cpu, *family.operation, one.call).verify(*plan, DataSet::exact);
  INFO((mismatch ? mismatch->log : ""));
  CHECK_FALSE(mismatch.has_value());
}

using FamilyCases = std::vector<std::pair<const Family*, KernelCase>>;

// Each tiling has a call with many tiles and groups, and one with enough of K to go round its buffers.
void add_tiling(FamilyCases& cases, const Family& family, EdgeCases& maker, int groups) {
  const Tiling tiling = maker.next_tiling();
  cases.emplace_back(&family, maker.ragged(2, 2, std::min(tiling.splits, 2), groups));
  cases.emplace_back(&family, maker.ragged(1, 1, tiling.stages + tiling.splits + maker.below(2), 2));
}

void check_all_emulated(const EmulatedGpu& gpu, const FamilyCases& cases) {
  const std::unique_ptr<Device> device = open_device("cpu");
  Harness cpu(*device);
  const auto compiler = open_compiler(Backend::cpu, "cpu");
  parallel_for(cases.size() / 2, [&](std::size_t i) {
    const KernelCase& one = cases[2 * i].second;
    CompileCache(compiler->identity()).get(emulated_program(gpu, *one.config.program(one.call)), *compiler);
  });
  for (const auto& [family, one] : cases) check_emulated(cpu, gpu, *family, one);
}

constexpr EmulatedGpu kSm90{"sm90", Backend::cuda, "nvidia.h", "__sm90__"};
constexpr EmulatedGpu kGfx950{"gfx950", Backend::hip, "amd.h", "__GFX9__"};
constexpr EmulatedGpu kGfx1100{"gfx1100", Backend::hip, "amd.h", "__GFX11__"};
constexpr EmulatedGpu kGfx1201{"gfx1201", Backend::hip, "amd.h", "__GFX12__"};

}  // namespace

TEST_CASE("the portable kernel is right on emulated matrix instructions", "[emulated]") {
  const auto [gpu, tilings] =
      GENERATE(std::pair(kSm90, 2), std::pair(kGfx950, 1), std::pair(kGfx1100, 1), std::pair(kGfx1201, 1));
  FamilyCases cases;
  unsigned seed = 0;
  for (const Family* family : families_on(gpu.arch)) {
    EdgeCases maker(*family, gpu.arch, 64 * 64, seed += tilings);
    for (int i = 0; i < tilings; ++i) add_tiling(cases, *family, maker, 70);
  }
  check_all_emulated(gpu, cases);
}

TEST_CASE("the portable kernel unpacks 4-bit weights on emulated GPUs", "[emulated][four_bit]") {
  // NVIDIA takes every family, and each AMD GPU two of them.
  const auto [gpu, chosen] = GENERATE(table<EmulatedGpu, std::vector<unsigned>>(
      {{kSm90, {0, 1, 2, 3, 4, 5}}, {kGfx950, {0, 4}}, {kGfx1100, {1, 5}}, {kGfx1201, {2, 3}}}));
  const std::vector<const Family*> families = families_on(gpu.arch, true);
  FamilyCases cases;
  for (const unsigned i : chosen) {
    EdgeCases maker(*families[i], gpu.arch, 64 * 64, i + chosen.size());
    add_tiling(cases, *families[i], maker, 5);
  }
  check_all_emulated(gpu, cases);
}

TEST_CASE("many configs unpack 4-bit weights on emulated GPUs", "[.][emulated_widely]") {
  const EmulatedGpu gpu = GENERATE(kSm90, kGfx950, kGfx1100, kGfx1201);
  FamilyCases cases;
  unsigned seed = 100;
  for (const Family* family : families_on(gpu.arch, true)) {
    const int tilings = format_of(*family).packed == four_bit::Format::int4 ? 4 : 2;
    EdgeCases maker(*family, gpu.arch, 64 * 128, seed += tilings);
    for (int i = 0; i < tilings; ++i) add_tiling(cases, *family, maker, 5);
  }
  check_all_emulated(gpu, cases);
}

}  // namespace tilesweep::portable
