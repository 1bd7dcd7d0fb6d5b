// Compiles kernels for GPUs that need not be here, and reads what comes out. These tests need compilers that
// scripts/cross_check.sh installs, so they run only by name.
#include <set>

#include "device/cuda/cuda.h"
#include "device/hip/hip.h"
#include "device/rtc.h"
#include "families/moe/plan.h"
#include "helpers/products.h"
#include "kernels/portable_cases.h"
#include "support/files.h"
#include "support/process.h"

namespace tilesweep::portable {
namespace {

struct Specimen {
  std::string name;
  Program program;
  bool multiplies = false;
  bool gated = false;
};

// For each family, what the cost model picks from decode to prefill, on aligned and on odd shapes.
std::vector<Specimen> specimens_for(const DeviceInfo& device) {
  const std::vector<Product> products{{.m = 1, .n = 4096, .k = 4096},
                                      {.dtype = DType::fp16, .m = 4096, .n = 4096, .k = 4096},
                                      {.m = 48, .n = 1001, .k = 4095},
                                      {.m = 2048, .n = 50257, .k = 1023}};
  std::vector<Specimen> specimens;
  std::set<std::string> harness_texts;
  for (const Family& family : bundled_families()) {
    const std::optional<GemmFormat> format = gemm_format(family);
    if (format && !make_portable_kernel(*format)->runs_on(device.arch)) continue;
    for (Product product : products) {
      if (format && format->grouped) product.groups = 8;
      product.bias = product.groups == 1 && product.m > 1;
      // A family reads only the fields that it has.
      Problem problem = product;
      if (format && product.dtype == DType::fp16)
        problem.key = problem.key.with(ProblemKey::parse("activation=silu top_k=2"));
      if (product.m > 48) problem.key = problem.key.with(ProblemKey::parse("group_size=128 quantize=block"));
      if (product.m == 48) problem.key = problem.key.with(ProblemKey::parse("quantize=row residual=true"));
      const Call call = family.call_for(problem);
      const KernelCase one{family.best_estimate(call, device), call};
      specimens.push_back({family.name + " " + one.text(), *one.config.program(call), format.has_value(),
                           format && call.gated()});
    }
    for (const Program& program : harness_programs(*family.operation)) {
      if (harness_texts.insert(program.text).second)
        specimens.push_back({program.text.substr(0, program.text.find('\n')), program});
    }
  }
  const moe::Layer layer{
      .backend = device.backend, .hidden = 7168, .experts = 256, .top_k = 8, .scale_group = 128};
  for (const Program& program : {moe::route_program(layer), moe::sum_program(layer)})
    specimens.push_back({program.entry, program});
  return specimens;
}

std::string output_of(const std::vector<std::string>& command, std::string_view input = {}) {
  const ProcessResult result = run_process(command, input);
  if (!result.status.ok()) throw Error("{} {}: {}", command[0], result.status.text(), result.errors);
  return result.output;
}

// As much of hipRTC's built-in header as the kernels use.
constexpr const char* kHiprtcBuiltins = R"(
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
struct Index { unsigned x, y; };
#define threadIdx (Index{__builtin_amdgcn_workitem_id_x(), 0})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y()})
#define gridDim (Index{__builtin_amdgcn_grid_size_x(), __builtin_amdgcn_grid_size_y()})
#define __syncthreads __builtin_amdgcn_s_barrier
#define __shfl_xor(value, mask, width) __builtin_amdgcn_ds_bpermute(4 * (threadIdx.x ^ (mask)), value)
#define __shfl(value, from, width) __builtin_amdgcn_ds_bpermute(4 * ((threadIdx.x & 32) + (from)), value)
#define __ballot __builtin_amdgcn_ballot_w64
#define __popc __builtin_popcount
#define warpSize 64
#define atomicAdd(target, value) __atomic_fetch_add(target, value, __ATOMIC_RELAXED)
#define fmaxf __builtin_fmaxf
#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf
)";

// The instructions and the metadata, as text.
std::string amd_listing(const Program& program, const std::string& arch, const Compiler* hiprtc) {
  if (hiprtc == nullptr) {
    return output_of({"clang++-22", "-x", "hip", "--offload-arch=" + arch, "--offload-device-only",
                      "-nogpuinc", "-nogpulib", "-std=c++17", "-O3", "-S", "-o", "-", "-"},
                     kHiprtcBuiltins + program.text);
  }
  const ScratchFolder folder;
  const std::string file = folder / "kernel.co";
  write_file_atomically(file, hiprtc->compile(program), Durability::unsynced);
  return output_of({"llvm-objdump-22", "--disassemble", file}) +
         output_of({"llvm-readelf-22", "--notes", file});
}

int metadata_of(const std::string& listing, const std::string& key) {
  return std::stoi(listing.substr(listing.rfind(key) + key.size(), 32));
}

bool lists(const std::string& listing, std::string_view text) {
  return listing.find(text) != std::string::npos;
}

std::vector<std::string> listings_of(const std::vector<Specimen>& specimens,
                                     const std::function<std::string(const Program&)>& compile) {
  std::vector<std::string> listings(specimens.size());
  parallel_for(specimens.size(), [&](std::size_t i) { listings[i] = compile(specimens[i].program); });
  return listings;
}

}  // namespace

TEST_CASE("AMD code has matrix instructions, no spills and LDS within the limit", "[.][cross]") {
  const std::string arch = GENERATE("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201");
  const auto specimens =
      specimens_for({.backend = Backend::hip, .arch = arch, .sm_count = arch.starts_with("gfx9") ? 256 : 48});
  // Opened here: ROCm 6.3 crashes at exit if another thread loaded it and the main one then called it.
  const auto hiprtc =
      arch == "gfx950" ? nullptr : open_hiprtc(arch);  // The packaged one is older than gfx950.
  const auto listings = listings_of(
      specimens, [&](const Program& program) { return amd_listing(program, arch, hiprtc.get()); });
  for (std::size_t i = 0; i < specimens.size(); ++i) {
    INFO(arch << ": " << specimens[i].name);
    CHECK(lists(listings[i], arch.starts_with("gfx9") ? "v_mfma_f32_16x16x" : "v_wmma_f32_16x16x16") ==
          specimens[i].multiplies);
    CHECK(metadata_of(listings[i], ".group_segment_fixed_size:") <= Target::of(arch).shared_limit);
    if (!specimens[i].multiplies && specimens[i].program.entry == "harness_job") continue;
    // The estimate of registers leaves out a gated tile's extra scales, for which RDNA has the least room.
    const int spills = specimens[i].gated && !arch.starts_with("gfx9") ? 16 : 0;
    CHECK(metadata_of(listings[i], ".vgpr_spill_count:") <= spills);
    CHECK(metadata_of(listings[i], ".private_segment_fixed_size:") <= 4 * spills);
    CHECK(metadata_of(listings[i], ".wavefront_size:") == Target::of(arch).unit.lanes);
  }
}

TEST_CASE("hipRTC's failures are messages", "[.][cross]") {
  for (const char* arch : {"gfx9999", "", "sm90"})
    CHECK_THROWS_WITH(open_hiprtc(arch), mentions("does not know the architecture"));
  CHECK_THROWS_WITH(open_hiprtc("gfx942")->compile({"int broken = missing;", "broken"}), mentions("missing"));
}

TEST_CASE("hipRTC includes a program's headers, once each", "[.][cross]") {
  const Program program{
      "#include <first>\n#include <second>\nextern \"C\" __global__ void mine(int* d) { *d = kFirst; }",
      "mine",
      {{"first", "#pragma once\n#include <second>\nconstexpr int kFirst = kSecond;\n"},
       {"second", "#pragma once\nconstexpr int kSecond = 2;\n"}}};
  CHECK_NOTHROW(open_hiprtc("gfx942")->compile(program));
}

TEST_CASE("the HIP runtime says when it has no GPU", "[.][cross]") {
  const Discovery found = discover_hip();
  if (!found.devices.empty()) SKIP_TEST("there is an AMD GPU");
  CHECK(found.problem == "the HIP runtime sees no GPU");
  CHECK_THROWS_WITH(open_device("hip:0"), "there is no hip:0: the HIP runtime sees no GPU");
  CHECK_THROWS_AS(HipDeviceScope(nullptr), DeviceError);
}

TEST_CASE("every family compiles for other NVIDIA GPUs", "[.][cross]") {
  const std::string arch = GENERATE("sm80", "sm89", "sm100", "sm120");
  const auto compiler = open_nvrtc(arch);
  std::vector<Specimen> specimens = specimens_for({.backend = Backend::cuda, .arch = arch, .sm_count = 128});
  // These GPUs share most of their code, so each takes a different third.
  std::erase_if(specimens, [i = std::stoi(arch.substr(2))](const Specimen&) mutable { return ++i % 3 != 0; });
  CHECK_NOTHROW(listings_of(specimens, [&](const Program& program) { return compiler->compile(program); }));
}

TEST_CASE("cluster launch control multicasts exactly when the cluster has several CTAs", "[.][cross]") {
  const std::string capability = GENERATE("100", "120");
  const int splits = GENERATE(1, 2);
  const Family& family = family_named(kGemmA16W16);
  const Config config = config_of(family, {.splits = splits, .dynamic = 1});
  REQUIRE_FALSE(config.space->check_config(config.values, "sm" + capability));
  const Program program = *config.program(dense_call({.m = 4096, .n = 4096, .k = 4096}));
  CHECK_NOTHROW(open_nvrtc("sm" + capability)->compile(program));

  const std::string ptx =
      Rtc({"NVRTC", cuda_library_candidates("nvrtc")}, "nvrtc", "PTX")
          .compile(program, {"-arch=compute_" + capability + "a", "-std=c++17", "-default-device"});
  const std::string request =
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes";
  CHECK(lists(ptx, request + ".b128") == (splits == 1));
  CHECK(lists(ptx, request + ".multicast::cluster::all.b128") == (splits > 1));
  CHECK(lists(ptx, "%cluster_ctarank") == (splits > 1));  // Only the first CTA asks.
}

}  // namespace tilesweep::portable
