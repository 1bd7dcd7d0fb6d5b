// The portable GEMM's source, unchanged, on the CPU with each GPU's instructions emulated lane for lane.
#include "families/portable/plan.h"
#include "kernels/emulator/cluster.h"
#include "kernels/portable_cases.h"

namespace tilesweep::portable {
namespace {

struct EmulatedGpu {
  const char* arch;
  Backend backend;
  const char* header;
  const char* macro;  // What the real compiler would define.
};

class EmulatedFunction final : public Function {
 public:
  EmulatedFunction(std::shared_ptr<const Function> lane, int lanes) : lane_(std::move(lane)), lanes_(lanes) {}

  void launch(const Geometry& geometry, void** arguments, Stream, Overlap) const override {
    emulator::Cluster cluster(geometry, lanes_, [&](emulator::Machine& machine) {
      std::array<void*, 2> both{&machine, arguments[0]};
      lane_->launch({}, both.data(), nullptr);
    });
    for (int x = 0; x < geometry.grid.x; ++x) cluster.run(x);
  }
  int resident_clusters(const Geometry&) const override { return 2; }

 private:
  std::shared_ptr<const Function> lane_;
  int lanes_;
};

Program emulated_program(const EmulatedGpu& gpu, const KernelCase& one) {
  const std::string folder = std::filesystem::absolute(TILESWEEP_SOURCE_DIR "/tests/kernels/emulator");
  return {
      fmt::format(
          "#pragma GCC optimize(\"O0\")\n#define {0}\n#include \"{1}/{2}\"\n{3}#include \"{1}/entry.h\"\n",
          gpu.macro, folder, gpu.header, one.config.program(one.call)->text),
      "emulated_lane"};
}

void check_emulated(Harness& cpu, const EmulatedGpu& gpu, const Operation& operation, const KernelCase& one) {
  INFO(gpu.arch << ": " << one.text());
  const Program program = emulated_program(gpu, one);
  const auto plan =
      make_plan(Tiling::fields().read(one.config.values), operation, one.call,
                {.backend = gpu.backend, .arch = gpu.arch},
                std::make_shared<EmulatedFunction>(cpu.load(program), Target::of(gpu.arch).unit.lanes));
  const std::optional<Mismatch> mismatch = Testbed(cpu, operation, one.call).verify(*plan, DataSet::exact);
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
  std::vector<std::pair<Operation, KernelCase>> cases;
  unsigned seed = 0;
  for (const Family* family : families_on(gpu.arch)) {
    EdgeCases maker(*family, gpu.arch, 64 * 64, seed += tilings);
    for (int i = 0; i < tilings; ++i) {
      const Tiling tiling = maker.next_tiling();
      cases.emplace_back(family->operation, maker.ragged(2, 2, std::min(tiling.splits, 2), 70));
      cases.emplace_back(family->operation,
                         maker.ragged(1, 1, tiling.stages + tiling.splits + maker.below(2), 2));
    }
  }
  const auto compiler = open_compiler(Backend::cpu, "cpu");
  parallel_for(cases.size() / 2, [&, &emulated = gpu](std::size_t i) {
    CompileCache(compiler->identity()).get(emulated_program(emulated, cases[2 * i].second), *compiler);
  });
  for (const auto& [operation, one] : cases) check_emulated(cpu, gpu, operation, one);
}

}  // namespace tilesweep::portable
