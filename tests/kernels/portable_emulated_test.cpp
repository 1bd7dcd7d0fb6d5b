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

}  // namespace

TEST_CASE("the portable kernel is right on emulated matrix instructions", "[emulated]") {
  const auto [gpu, tilings] =
      GENERATE(std::pair(EmulatedGpu{"sm90", Backend::cuda, "nvidia.h", "__sm90__"}, 2),
               std::pair(EmulatedGpu{"gfx950", Backend::hip, "amd.h", "__GFX9__"}, 1),
               std::pair(EmulatedGpu{"gfx1100", Backend::hip, "amd.h", "__GFX11__"}, 1),
               std::pair(EmulatedGpu{"gfx1201", Backend::hip, "amd.h", "__GFX12__"}, 1));
  const std::unique_ptr<Device> device = open_device("cpu");
  Harness cpu(*device);
  // Each tiling has a call with many tiles and groups, and one with enough of K to go round its buffers.
  std::vector<std::pair<const Family*, KernelCase>> cases;
  unsigned seed = 0;
  for (const Family* family : families_on(gpu.arch)) {
    EdgeCases maker(*family, gpu.arch, 64 * 64, seed += tilings);
    for (int i = 0; i < tilings; ++i) {
      const Tiling tiling = maker.next_tiling();
      cases.emplace_back(family, maker.ragged(2, 2, std::min(tiling.splits, 2), 70));
      cases.emplace_back(family, maker.ragged(1, 1, tiling.stages + tiling.splits + maker.below(2), 2));
    }
  }
  const auto compiler = open_compiler(Backend::cpu, "cpu");
  parallel_for(cases.size() / 2, [&, &emulated = gpu](std::size_t i) {
    const KernelCase& one = cases[2 * i].second;
    CompileCache(compiler->identity())
        .get(emulated_program(emulated, *one.config.program(one.call)), *compiler);
  });
  for (const auto& [family, one] : cases) check_emulated(cpu, gpu, *family, one);
}

}  // namespace tilesweep::portable
