#include "families/steps/steps.h"

#include <cmath>

#include "families/steps/layout.h"
#include "helpers/gpu.h"
#include "kernels/emulator/cluster.h"

namespace tilesweep::steps {
namespace {

const DeviceInfo kH100{
    .backend = Backend::cuda, .arch = "sm90", .sm_count = 132, .cache_bytes = 50 << 20, .memory_gbps = 3350};

struct StepCase {
  Kind kind;
  std::string key;
  Values values = {8, 4, 1};  // The GPU kernel's.
  std::int64_t m = 5;
  int padding = 0;  // Between rows.
  bool aligned = true;

  Call call() const {
    Call made = family(kind).call_for({"", m, ProblemKey::parse(key)});
    made.lda += padding;
    made.ldw += 2 * padding;
    made.ldd += 3 * padding;
    made.inputs_aligned = made.output_aligned = aligned;
    return made;
  }
  Config gpu_config() const { return {family(kind).spaces.front().get(), values}; }
};

// Between them they take each branch of both kernels.
std::vector<StepCase> awkward_cases() {
  using enum Kind;
  return {{rms_norm, "K=1064 residual=true quantize=row", {8, 4, 1}, 5, 8},
          {rms_norm, "K=24 dtype=fp16", {16, 2, 1}, 70},
          {rms_norm, "K=1001 residual=true quantize=block weight_dtype=fp32", {16, 4, 2}},
          {rms_norm, "K=8201 residual=true quantize=row dtype=fp16", {32, 4, 1}, 2},
          {gated_activation, "K=9000 quantize=row", {8, 4, 8}, 3},
          {gated_activation, "K=523 quantize=block layout=interleaved activation=swigluoai", {16, 2, 1}},
          {gated_activation, "K=40 dtype=fp16 activation=gelu_tanh", {8, 4, 1}, 40, 3, false},
          {static_quantization, "K=1160", {32, 2, 1}, 5, 16}};
}

std::string fault_of(Harness& harness, const StepCase& one, const Plan& plan) {
  const auto mismatch = Testbed(harness, *family(one.kind).operation, one.call()).verify(plan);
  return mismatch ? mismatch->log : "";
}

// It launches at most two rows of blocks, so that the kernel must stride over the rest.
class EmulatedStep final : public Function {
 public:
  EmulatedStep(Harness& cpu, const Program& program)
      : lane_(cpu.load(
            {fmt::format("#pragma GCC optimize(\"O0\")\n#include \"{}\"\n{}extern \"C\" void lane(void** "
                         "all) {{ using namespace tilesweep::steps; run_lane(all, step_rowwise); }}\n",
                         std::filesystem::absolute("tests/kernels/emulator/steps.h").string(), program.text),
             "lane"})) {}

  void launch(const Geometry& geometry, void** arguments, Stream, Overlap) const override {
    struct {
      unsigned columns, rows, x, y;
    } grid{static_cast<unsigned>(geometry.grid.x), geometry.grid.y > 1 ? 2U : 1U};
    emulator::Cluster cluster({.block = geometry.block, .cluster = {1, geometry.cluster.x}}, kWarpThreads,
                              [&](emulator::Machine& machine) {
                                std::array<void*, 3> all{&machine, &grid, arguments[0]};
                                lane_->launch({}, all.data(), nullptr);
                              });
    for (grid.y = 0; grid.y < grid.rows; ++grid.y) {
      for (grid.x = 0; grid.x < grid.columns; grid.x += geometry.cluster.x) cluster.run(0);
    }
  }
  int resident_clusters(const Geometry&) const override { return 1; }

 private:
  std::shared_ptr<const Function> lane_;
};

TEST_CASE("the steps are right on the CPU, and on an emulated GPU", "[steps]") {
  const auto cpu = open_device("cpu");
  Harness harness(*cpu);
  for (const StepCase& one : awkward_cases()) {
    CAPTURE(one.key);
    const Config config = one.gpu_config();
    const auto emulated = std::make_shared<EmulatedStep>(harness, *config.program(one.call()));
    CHECK(fault_of(harness, one, *config.kernel().plan(one.values, one.call(), *cpu, emulated)) == "");
    CHECK(fault_of(harness, one, *harness.plan(family(one.kind).default_config(1, "cpu"), one.call())) == "");
  }
  const StepCase threaded{Kind::static_quantization, "K=1160", {}, 300};
  CHECK(fault_of(harness, threaded,
                 *harness.plan(family(threaded.kind).default_config(1, "cpu"), threaded.call())) == "");
}

TEST_CASE("the steps are right on a GPU", "[steps][gpu]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  const DeviceInfo& device = gpu_harness()->device().info();
  std::map<Kind, std::vector<KernelCase>> cases;
  for (const StepCase& one : awkward_cases()) {
    if (!one.gpu_config().space->check_config(one.values, device.arch))
      cases[one.kind].push_back({one.gpu_config(), one.call()});
  }
  // Every candidate of these.
  for (const StepCase& one : std::vector<StepCase>{
           {Kind::rms_norm, "K=4096 residual=true quantize=row", {}, 16},
           {Kind::rms_norm, "K=7168 residual=true quantize=block dtype=fp16", {}, 3},
           {Kind::rms_norm, "K=2048 quantize=tensor weight_dtype=fp32", {}, 700},
           {Kind::gated_activation, "K=14336 quantize=row", {}, 7},
           {Kind::gated_activation, "K=2880 layout=interleaved activation=swigluoai", {}, 300},
           {Kind::gated_activation, "K=768 quantize=block", {}, 70'001}}) {
    for (const Config& config : family(one.kind).candidates(one.call(), device))
      cases[one.kind].push_back({config, one.call()});
  }
  // It has more rows than a grid, so each cluster strides over several.
  const StepCase tall{Kind::rms_norm, "K=520 residual=true quantize=row", {8, 4, 2}, 140'001};
  if (!tall.gpu_config().space->check_config(tall.values, device.arch))
    cases[tall.kind].push_back({tall.gpu_config(), tall.call()});
  for (const auto& [kind, list] : cases) check_cases(*gpu_harness(), *family(kind).operation, list);
}

TEST_CASE("a mutant of a step is caught", "[steps]") {
  const auto [index, right, wrong, complaint] = GENERATE(table<int, std::string, std::string, std::string>({
      {0, "squares += block.sum_of_squares()", "squares += block.width < 128 ? 0 : block.sum_of_squares()",
       "scale["},
      {0, "row * call.residual_stride)", "row * call.x_stride)", "new_residual["},
      {6, "0.0713548163F", "0.0711F", "Y["},
  }));
  const StepCase one = awkward_cases().at(index);
  const Config config = family(one.kind).default_config(1, "cpu");
  Program mutant = *config.program(one.call());
  mutant.text.replace(mutant.text.rfind(right), right.size(), wrong);
  const auto cpu = open_device("cpu");
  Harness harness(*cpu);
  const auto plan = config.kernel().plan(config.values, one.call(), *cpu, harness.load(mutant));
  CHECK_THAT(fault_of(harness, one, *plan), mentions(complaint));
}

TEST_CASE("with no table, a wide row is spread out only while multiprocessors are idle", "[steps]") {
  const auto layout_at = [](std::int64_t m, const DeviceInfo& device) {
    const Call call = StepCase{Kind::gated_activation, "K=14336 quantize=row", {}, m}.call();
    const Values values = family(Kind::gated_activation).best_estimate(call, device).values;
    return Layout::of({values[0], values[1], values[2]}, Step::read_from(Kind::gated_activation, call), call);
  };
  CHECK(layout_at(1, kH100).cluster_blocks == 8);
  CHECK(layout_at(64, kH100).cluster_blocks >= 2);
  CHECK(layout_at(4096, kH100).cluster_blocks <= 2);
  CHECK(layout_at(4096, kH100).passes == 1);
  CHECK(layout_at(1, {.arch = "sm80", .sm_count = 108}).cluster_blocks == 1);
}

TEST_CASE("the steps compile for GPUs", "[steps]") {
  const auto [backend, arch] = GENERATE(std::pair(Backend::cuda, "sm90"), std::pair(Backend::hip, "gfx942"));
  const std::unique_ptr<Compiler> compiler = gpu_compiler(backend, arch);
  if (!compiler) SKIP_TEST(fmt::format("there is no compiler for {}", arch));
  for (StepCase one : awkward_cases()) {
    if (backend == Backend::hip) one.values[2] = 1;
    if (one.values[0] < 32) CHECK_FALSE(compiler->compile(*one.gpu_config().program(one.call())).empty());
  }
}

TEST_CASE("a norm through the C interface may replace its inputs", "[steps]") {
  std::vector x(6, from_float<Bf16>(1));
  std::vector residual(6, from_float<Bf16>(2));
  const std::vector weight(2, from_float<Bf16>(10));
  tilesweep_step_args args{.size = sizeof args,
                           .backend = TILESWEEP_CPU,
                           .m = 2,
                           .k = 2,
                           .x = x.data(),
                           .y = x.data(),
                           .ldx = 3,
                           .ldy = 3,
                           .weight = weight.data(),
                           .residual = residual.data(),
                           .new_residual = residual.data(),
                           .ldr = 3,
                           .epsilon = 7};
  REQUIRE(tilesweep_step(&args, nullptr) == TILESWEEP_OK);
  for (int i = 0; i < 6; ++i) {
    CHECK(to_float(x[i]) == (i % 3 < 2 ? 7.5F : 1));
    CHECK(to_float(residual[i]) == (i % 3 < 2 ? 3 : 2));
  }

  const auto refusal = [&](auto change) {
    tilesweep_step_args changed = args;
    change(changed);
    return std::string(
        tilesweep_step(&changed, nullptr) == TILESWEEP_INVALID_ARGUMENT ? tilesweep_last_error() : "");
  };
  CHECK_THAT(refusal([](auto& a) { a.ldy = 2; }), mentions("y is also x"));
  CHECK_THAT(refusal([](auto& a) { a.ldr = 1; }), mentions("ldr"));
  CHECK_THAT(refusal([](auto& a) { a.weight = nullptr; }), mentions("weight"));
  CHECK_THAT(refusal([](auto& a) { a.new_residual = nullptr; }), mentions("new_residual"));
  CHECK_THAT(refusal([](auto& a) { a.residual = nullptr; }), mentions("needs a residual"));
  CHECK_THAT(refusal([](auto& a) { a.quantization = TILESWEEP_SCALE_ROW; }), mentions("scale"));
  CHECK_THAT(refusal([](auto& a) { a.epsilon = NAN; }), mentions("epsilon"));
  CHECK_THAT(refusal([](auto& a) { a.activation = TILESWEEP_SILU; }), mentions("only TILESWEEP_GATED"));
  CHECK_THAT(refusal([](auto& a) { a.kind = TILESWEEP_QUANT_STATIC; }), mentions("only TILESWEEP_RMS_NORM"));
}

}  // namespace
}  // namespace tilesweep::steps
