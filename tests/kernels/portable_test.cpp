// The portable GEMM on whichever GPU is here.
#include <set>

#include "helpers/products.h"
#include "kernels/portable_cases.h"

namespace tilesweep::portable {
namespace {

constexpr int kAnyTile = 256 * 256;

// Empty if there is no GPU that the kernel runs on.
std::vector<const Family*> families_here() {
  return gpu_harness() == nullptr ? std::vector<const Family*>{}
                                  : families_on(gpu_harness()->device().info().arch);
}

const DeviceInfo& gpu_here() { return gpu_harness()->device().info(); }

KernelCase default_case(const Family& family, std::int64_t rows_a_group, Call call) {
  const SearchSpace* kernel = config_of(family, {}).space;
  for (std::int64_t* stride : {&call.lda, &call.ldw}) *stride = std::max(*stride, call.k);
  call.ldd = std::max(call.ldd, call.n);
  return {{kernel, kernel->default_values(rows_a_group, gpu_here().arch)}, call};
}

// Compiles all the families' cases at once, which keeps every core busy, and then checks them.
void check_families(const std::function<std::vector<KernelCase>(const Family&)>& cases_of) {
  std::vector<KernelCase> all;
  for (const Family* family : families_here()) std::ranges::move(cases_of(*family), std::back_inserter(all));
  compile_cases(all, *open_compiler(gpu_here().backend, gpu_here().arch));
  for (const Family* family : families_here()) {
    INFO(family->name);
    check_cases(*gpu_harness(), *family->operation, cases_of(*family));
  }
}

// Replays a plan from graphs on four streams at once, and writes the output only if all four agree.
class ReplayedPlan final : public Plan {
 public:
  ReplayedPlan(Device& device, const Plan& plan, std::size_t output_bytes)
      : device_(device), plan_(plan), bytes_(output_bytes) {}

  void launch(const Operands& operands, Stream stream) const override {
    struct Lane {
      std::shared_ptr<void> stream;
      Buffer output;
      std::unique_ptr<Graph> graph;
    };
    device_.synchronize(stream);
    std::array<Lane, 4> lanes;
    for (Lane& lane : lanes) {
      lane = {device_.create_stream(), device_.allocate(bytes_)};
      Operands own = operands;
      own.d = lane.output.get();
      lane.graph = device_.record(lane.stream.get(), [&] { plan_.launch(own, lane.stream.get()); });
    }
    for (int replay = 0; replay < 1000; ++replay) {
      for (const Lane& lane : lanes) lane.graph->launch(lane.stream.get());
    }
    std::set<std::string> outputs;
    for (const Lane& lane : lanes) {
      std::string output(bytes_, '\0');
      device_.copy(output.data(), lane.output.get(), bytes_, lane.stream.get());
      outputs.insert(output);
    }
    CHECK(outputs.size() == 1);
    device_.copy(operands.d, outputs.begin()->data(), bytes_, stream);
  }

 private:
  Device& device_;
  const Plan& plan_;
  std::size_t bytes_;
};

}  // namespace

TEST_CASE("every kind of portable config is right at every edge", "[gpu][portable]") {
  if (families_here().empty()) SKIP_TEST("there is no GPU with matrix instructions");
  check_families([](const Family& family) {
    EdgeCases maker(family, gpu_here().arch, kAnyTile, 0);
    std::vector<KernelCase> cases;
    for (int i = 0; i < (family.name == kGemmA16W16 ? 30 : 10); ++i) {
      const Tiling tiling = maker.next_tiling();
      for (int k_tiles = 1; k_tiles <= 2 * tiling.stages + 1; ++k_tiles) {
        const int uneven = tiling.splits > 1 ? maker.below(tiling.splits) : 0;
        cases.push_back(maker.ragged(1 + maker.below(3), 1 + maker.below(3), k_tiles * tiling.splits + uneven,
                                     1 + maker.below(70)));
      }
      cases.push_back(maker.ragged(27, 35, 3, 5));
    }
    return cases;
  });
}

TEST_CASE("the portable defaults are right on the smallest and the oddest shapes",
          "[gpu][portable][sample]") {
  if (families_here().empty()) SKIP_TEST("there is no GPU with matrix instructions");
  check_families([](const Family& family) {
    std::vector<KernelCase> cases;
    for (const std::int64_t m : {1, 100, 4096}) {
      cases.push_back(default_case(family, m, {.m = 1, .n = 1, .k = 1}));
      cases.push_back(default_case(family, m, {.m = 300, .n = 1001, .k = 2883, .inputs_aligned = false}));
      cases.push_back(default_case(family, m, {.m = 300, .n = 520, .k = 14336}));
    }
    return cases;
  });
}

TEST_CASE("grouped portable configs take empty, lone and unused groups", "[gpu][portable]") {
  if (families_here().empty()) SKIP_TEST("there is no GPU with matrix instructions");
  for (const Family* family : families_here()) {
    if (!format_of(*family).grouped) continue;
    std::vector<KernelCase> cases(4, default_case(*family, 100, {.m = 500, .n = 331, .k = 259, .groups = 4}));
    cases[0].group_ends = {0, 0, 0, 0};
    cases[1].group_ends = {0, 0, 0, 500};
    cases[2].group_ends = {500, 500, 500, 500};
    cases[3].group_ends = {1, 1, 299, 400};
    check_cases(*gpu_harness(), *family->operation, cases);
  }
}

TEST_CASE("the portable kernel passes 32-bit offsets and 65,535 blocks", "[gpu][portable]") {
  if (families_here().empty()) SKIP_TEST("there is no GPU with matrix instructions");
  constexpr std::int64_t kFarApart = (std::int64_t{1} << 30) + 1;
  for (const Family* family : families_here()) {
    const std::int64_t groups = format_of(*family).grouped ? 2 : 1;
    for (const KernelCase& one :
         {default_case(*family, 4096, {.m = 32769, .n = 65536, .k = 16, .groups = groups}),
          default_case(*family, 1, {.m = 16 * 65536 + 9, .n = 20, .k = 17, .groups = groups}),
          default_case(*family, 1, {.m = 3, .n = 3, .k = 17, .lda = kFarApart, .ldw = kFarApart})}) {
      INFO(family->name << ": " << one.text());
      if (testbed_bytes(*family->operation, one.call) > 0.8 * static_cast<double>(gpu_here().memory_bytes)) {
        WARN("SKIPPED: the GPU has too little memory");
        continue;
      }
      Harness harness(gpu_harness()->device());  // Its memory goes with it.
      const auto mismatch = Testbed(harness, *family->operation, one.call)
                                .verify(*harness.plan(one.config, one.call), DataSet::exact);
      INFO((mismatch ? mismatch->log : ""));
      CHECK_FALSE(mismatch.has_value());
    }
  }
}

TEST_CASE("portable split-K agrees across four streams and 1,000 replays", "[gpu][portable]") {
  if (families_here().empty()) SKIP_TEST("there is no GPU with matrix instructions");
  const Tiling tiling{.block_m = 16,
                      .block_n = 32,
                      .block_k = 256,
                      .warps_k = 2,
                      .splits = Target::of(gpu_here().arch).clusters ? 3 : 1};
  for (const Family* family : families_here()) {
    INFO(family->name);
    const Call call =
        dense_call({.m = 21, .n = 328, .k = 2048, .groups = format_of(*family).grouped ? 3 : 1});
    const auto plan = gpu_harness()->plan(config_of(*family, tiling), call);
    const ReplayedPlan replayed(gpu_harness()->device(), *plan, 2 * call.m * call.n);
    const auto mismatch = Testbed(*gpu_harness(), *family->operation, call).verify(replayed, DataSet::random);
    INFO((mismatch ? mismatch->log : ""));
    CHECK_FALSE(mismatch.has_value());
  }
}

}  // namespace tilesweep::portable
