#include <random>

#include "families/family.h"
#include "families/quant/layout.h"
#include "families/quant/quant.h"
#include "families/quant/quant_kernel.h"
#include "helpers/testing.h"

namespace tilesweep::quant {
namespace {

Call dense_quantization(std::int64_t m, std::int64_t group_size, std::int64_t k, DType dtype = DType::bf16) {
  return {.m = m, .k = k, .lda = k, .ldd = k, .dtype = dtype, .group_size = static_cast<int>(group_size)};
}

TEST_CASE("every quantisation layout covers its matrix within the launch limits") {
  std::mt19937_64 random(5);
  const auto extent = [&] {
    return 1 + static_cast<std::int64_t>(random() % (std::uint64_t{1} << random() % 25));
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const Call call =
        dense_quantization(extent(), trial % 2 == 0 ? 0 : 128, extent() * (trial % 3 == 0 ? 1 : 8),
                           static_cast<DType>(random() % 3));
    const Settings settings{8 << random() % 4, 2 << random() % 3, false,
                            static_cast<CapPolicy>(random() % 2)};
    const DeviceInfo device{.backend = static_cast<Backend>(random() % 2), .sm_count = 132};
    CAPTURE(call.m, call.n, call.k, settings.elements_per_thread, settings.warps);
    const Layout layout = layout_for(settings, call);
    const Geometry geometry = geometry_for(settings, call, device);
    const Arguments shape = arguments_for(call);
    REQUIRE_NOTHROW(check_launch_limits(geometry, device.backend));
    REQUIRE(layout.block_rows() * layout.teams_along_row * layout.team_lanes == layout.block_threads);
    REQUIRE(geometry.grid.x * layout.teams_along_row >= shape.segments);
    REQUIRE(layout.one_pass ==
            (std::int64_t{layout.team_lanes} * settings.elements_per_thread >= shape.segment_width));
    REQUIRE(layout.aligned == (call.k % 8 == 0));
  }
}

TEST_CASE("the GPU quantisation compiles for each kind of architecture") {
  const std::string arch = GENERATE("sm80", "sm90", "gfx90a", "gfx942", "gfx1201");
  std::unique_ptr<Compiler> compiler;
  try {
    compiler = open_compiler(arch.starts_with("sm") ? Backend::cuda : Backend::hip, arch);
  } catch (const Error& error) {
    SKIP_TEST(error.what());
  }
  Call int8 = dense_quantization(9, 128, 1024, DType::fp16);
  int8.quantized = DType::int8;
  const Kernel* kernel = &quant_rowwise_family().default_config(1, arch).kernel();
  for (const Call& call :
       {dense_quantization(9, 0, 7168), int8, dense_quantization(9, 0, 70001, DType::fp32)}) {
    const Values values = kernel->candidates(call, {.arch = arch, .sm_count = 1}).at(1);
    CHECK_NOTHROW(compiler->compile(*kernel->program(values, call)));
  }
}

}  // namespace
}  // namespace tilesweep::quant
