// Runs a program of the portable GEMM on the CPU, with a GPU's instructions emulated lane for lane.
#pragma once

#include "families/portable/plan.h"
#include "kernels/emulator/cluster.h"
#include "kernels/portable_cases.h"

namespace tilesweep::portable {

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
      auto blocks = static_cast<unsigned>(geometry.grid.x);
      std::array<void*, 3> all{&machine, arguments[0], &blocks};
      lane_->launch({}, all.data(), nullptr);
    });
    for (int x = 0; x < geometry.grid.x; ++x) cluster.run(x);
  }
  int resident_clusters(const Geometry&) const override { return 2; }

 private:
  std::shared_ptr<const Function> lane_;
  int lanes_;
};

inline Program emulated_program(const EmulatedGpu& gpu, const Program& program) {
  const std::string folder = std::filesystem::absolute(TILESWEEP_SOURCE_DIR "/tests/kernels/emulator");
  return {
      fmt::format(
          "#pragma GCC optimize(\"O0\")\n#define {0}\n#include \"{1}/{2}\"\n{3}#include \"{1}/entry.h\"\n",
          gpu.macro, folder, gpu.header, program.text),
      "emulated_lane"};
}

inline std::unique_ptr<Plan> emulated_plan(Harness& cpu, const EmulatedGpu& gpu, const GemmFormat& format,
                                           const KernelCase& one, const Program& program) {
  const auto lane = cpu.load(emulated_program(gpu, program));
  return make_plan(Tiling::fields().read(one.config.values), format, one.call,
                   {.backend = gpu.backend, .arch = gpu.arch},
                   std::make_shared<EmulatedFunction>(lane, Target::of(gpu.arch).unit.lanes));
}

}  // namespace tilesweep::portable
