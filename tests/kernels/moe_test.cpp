// The GPU kernels of an MoE layer's routing and weighted sum, on an emulated GPU and on a real one.
#include <cmath>
#include <numeric>
#include <random>

#include "families/moe/plan.h"
#include "helpers/device_array.h"
#include "helpers/gpu.h"
#include "kernels/emulated_gpu.h"
#include "kernels/quant/definition.h"

namespace tilesweep::moe {
namespace {

// Where the kernels run.
struct Rig {
  Harness& harness;
  bool emulated;

  Device& device() const { return harness.device(); }
  Backend backend() const { return emulated ? Backend::cuda : device().info().backend; }

  std::shared_ptr<const Function> load(const Program& program) const {
    if (!emulated) return harness.load(program);
    const std::string text = fmt::format(
        "#pragma GCC optimize(\"O0\")\n#include \"{}\"\n{}EMULATED_LANE(tilesweep::moe::{}, "
        "tilesweep::moe::{})\n",
        std::filesystem::absolute(TILESWEEP_SOURCE_DIR "/tests/kernels/emulator/builtins.h").string(),
        program.text, program.entry, program.entry == "moe_sum" ? "SumArguments" : "RouteArguments");
    return std::make_shared<portable::EmulatedFunction>(harness.load({text, "emulated_lane"}), kWarpLanes);
  }
};

// A third go to one expert, and some to none: below 0, past the last, and past 32 bits.
std::vector<i64> draw_ids(const Layer& layer, std::mt19937& random) {
  const std::array<i64, 3> dropped{-1, layer.experts, layer.ids_are_int64 ? i64{1} << 32 : 1 << 30};
  std::vector<i64> ids(layer.assignments());
  for (i64& id : ids) {
    const unsigned kind = random() % 30;
    id = kind < 3    ? dropped.at(kind)
         : kind < 13 ? layer.experts / 2
                     : static_cast<i64>(random() % layer.experts);
  }
  return ids;
}

std::vector<Bf16> draw_values(std::int64_t count, std::mt19937& random) {
  std::vector<Bf16> values(count);
  for (Bf16& value : values) value = from_float<Bf16>(static_cast<float>(random() % 255) - 127);
  return values;
}

void check_quantized(const Layer& layer, const std::vector<Bf16>& x, std::int64_t ldx,
                     const std::vector<Fp8>& q, const std::vector<float>& scales) {
  const std::int64_t width = layer.scale_group == 0 ? layer.hidden : layer.scale_group.value_or(0);
  auto scale = scales.begin();
  int wrong = 0;
  for (std::int64_t row = 0; row < layer.tokens; ++row) {
    for (std::int64_t first = 0; first < layer.hidden; first += width, ++scale) {
      const auto segment = std::span(x).subspan(row * ldx + first, std::min(width, layer.hidden - first));
      float amax = 0;
      for (const Bf16 value : segment) amax = std::max(amax, std::abs(to_float(value)));
      wrong += *scale == quant::scale_for<Fp8>(amax) ? 0 : 1;
      auto found = q.begin() + row * layer.hidden + first;
      for (const Bf16 value : segment)
        wrong += (found++)->bits == from_float<Fp8>(to_float(value) * (1 / *scale)).bits ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

void check_routing(const Rig& rig, Layer layer) {
  INFO(layer.tokens << " tokens on " << layer.top_k << " of " << layer.experts << ", hidden "
                    << layer.hidden);
  layer.backend = rig.backend();
  std::mt19937 random(layer.tokens);
  const std::vector<i64> ids = draw_ids(layer, random);
  const DeviceArray wide_ids(rig.device(), ids);
  const DeviceArray narrow_ids(rig.device(), std::vector<i32>(ids.begin(), ids.end()));
  const auto garbage = [&](std::size_t size) {
    return DeviceArray(rig.device(), std::vector<i32>(size, -7));
  };
  const auto offsets = garbage(layer.experts);
  const auto tokens = garbage(ids.size());
  const auto rows = garbage(ids.size());
  const auto counts = garbage(std::size_t{kMaxChunks} * (layer.experts + 1));

  const std::int64_t quantized = layer.scale_group ? layer.tokens : 0;
  const std::int64_t ldx = layer.hidden + 8;
  std::vector<Bf16> x = draw_values(quantized * ldx, random);
  for (std::size_t i = 0; i < x.size(); i += 37) x[i] = from_float<Bf16>(static_cast<float>(random() % 999));
  const DeviceArray device_x(rig.device(), x);
  const DeviceArray q(rig.device(), std::vector<Fp8>(quantized * layer.hidden));
  const DeviceArray scales(rig.device(), std::vector<float>(quantized * ceil_div(layer.hidden, 128)));

  LayerPlan(layer, rig.device().info(), rig.load(route_program(layer)), nullptr)
      .route({.ids = layer.ids_are_int64 ? static_cast<void*>(wide_ids.data()) : narrow_ids.data(),
              .offsets = offsets.data(),
              .tokens = tokens.data(),
              .rows = rows.data(),
              .chunk_counts = counts.data(),
              .x = device_x.data(),
              .ldx = ldx,
              .x_quantized = q.data(),
              .x_scales = scales.data()},
             nullptr);

  std::vector<std::vector<i32>> bins(layer.experts + 1);
  for (i32 i = 0; i < std::ssize(ids); ++i)
    bins[ids[i] < 0 || ids[i] > layer.experts ? layer.experts : ids[i]].push_back(i);
  std::vector<i32> right_offsets;
  std::vector<i32> right_tokens;
  std::vector<i32> right_rows(ids.size(), kDropped);
  for (int bin = 0; bin <= layer.experts; ++bin) {
    for (const i32 assignment : bins[bin]) {
      if (bin < layer.experts) right_rows[assignment] = static_cast<i32>(right_tokens.size());
      right_tokens.push_back(assignment / layer.top_k);
    }
    if (bin < layer.experts) right_offsets.push_back(static_cast<i32>(right_tokens.size()));
  }
  CHECK((offsets.read() == right_offsets));
  CHECK((tokens.read() == right_tokens));
  CHECK((rows.read() == right_rows));
  if (quantized > 0) check_quantized(layer, x, ldx, q.read(), scales.read());
}

// The values and weights are small integers, so every sum is exact in FP32.
void check_sum(const Rig& rig, Layer layer) {
  INFO(layer.tokens << " tokens on " << layer.top_k << ", hidden " << layer.hidden);
  layer.backend = rig.backend();
  std::mt19937 random(layer.tokens);
  const Bf16 nan{0x7fc0};
  std::vector<Bf16> outputs = draw_values(layer.assignments() * layer.hidden, random);
  std::vector<Bf16> weights = draw_values(layer.assignments(), random);
  std::vector<i32> rows(layer.assignments());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::shuffle(rows, random);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] % 5 != 0) continue;
    std::fill_n(outputs.begin() + rows[i] * layer.hidden, layer.hidden, nan);
    rows[i] = kDropped;
    weights[i] = nan;
  }
  std::vector<float> wide_weights(weights.size());
  std::ranges::transform(weights, wide_weights.begin(), [](Bf16 weight) { return to_float(weight); });

  const std::int64_t ldy = layer.hidden + 8;
  std::vector<u16> right(layer.tokens * ldy, 0xffff);
  const DeviceArray y(rig.device(), right);
  const DeviceArray device_outputs(rig.device(), outputs);
  const DeviceArray device_rows(rig.device(), rows);
  const DeviceArray narrow(rig.device(), weights);
  const DeviceArray wide(rig.device(), wide_weights);
  LayerPlan(layer, rig.device().info(), nullptr, rig.load(sum_program(layer)))
      .sum({device_outputs.data(), device_rows.data(),
            layer.weight_dtype == DType::fp32 ? static_cast<void*>(wide.data()) : narrow.data(), y.data(),
            ldy, layer.tokens},
           nullptr);

  for (std::int64_t token = 0; token < layer.tokens; ++token) {
    for (std::int64_t column = 0; column < layer.hidden; ++column) {
      float sum = 0;
      for (std::int64_t i = token * layer.top_k; i < (token + 1) * layer.top_k; ++i) {
        if (rows[i] != kDropped) sum += wide_weights[i] * to_float(outputs[rows[i] * layer.hidden + column]);
      }
      right[token * ldy + column] = from_float<Bf16>(sum).bits;
    }
  }
  CHECK((y.read() == right));
}

void check_small_layers(const Rig& rig) {
  for (const int tokens : {1, 21, 22, 190})
    check_routing(rig, {.tokens = tokens, .hidden = 8, .experts = 128, .top_k = 6});
  // So many experts leave a block two warps: here are one chunk, many, two passes, and chunks of several
  // steps.
  for (const int tokens : {21, 22, 340, 350, 1400})
    check_routing(rig,
                  {.tokens = tokens, .hidden = 8, .experts = kMaxExperts, .top_k = 3, .ids_are_int64 = true});
  for (const int group : {0, 128})
    check_routing(rig, {.tokens = 3, .hidden = 2248, .experts = 1000, .top_k = 1, .scale_group = group});
  check_sum(rig, {.tokens = 9, .hidden = 200, .experts = 8, .top_k = 8});
  check_sum(rig, {.tokens = 5,
                  .hidden = 51,
                  .experts = 8,
                  .top_k = 19,
                  .weight_dtype = DType::bf16,
                  .y_aligned = false});
}

}  // namespace

TEST_CASE("routing and the weighted sum are right on an emulated GPU", "[emulated][moe]") {
  const std::unique_ptr<Device> device = open_device("cpu");
  Harness cpu(*device);
  check_small_layers({cpu, true});
}

TEST_CASE("routing and the weighted sum are right at every size", "[gpu][moe]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  const Rig rig{*gpu_harness(), false};
  check_small_layers(rig);
  for (const int tokens : {1, 16, 17, 64, 65, 1024, 1025, 4096, 4097, 300'001}) {
    check_routing(rig, {.tokens = tokens, .hidden = 8, .experts = 256, .top_k = 8});
    check_routing(rig, {.tokens = tokens, .hidden = 8, .experts = 1, .top_k = 1, .ids_are_int64 = true});
  }
  for (const int group : {0, 128})
    check_routing(rig, {.tokens = 70, .hidden = 7168, .experts = 256, .top_k = 8, .scale_group = group});
  check_sum(rig, {.tokens = 300, .hidden = 2880, .experts = 32, .top_k = 4});
}

TEST_CASE("routing and the weighted sum compile for GPUs", "[moe]") {
  const auto [backend, arch] = GENERATE(std::pair(Backend::cuda, "sm90"), std::pair(Backend::cuda, "sm80"),
                                        std::pair(Backend::hip, "gfx942"));
  const std::unique_ptr<Compiler> compiler = gpu_compiler(backend, arch);
  if (!compiler) SKIP_TEST(fmt::format("there is no compiler for {}", arch));
  const Layer layer{.backend = backend, .hidden = 7168, .experts = 256, .top_k = 8, .scale_group = 128};
  for (const Program& program : {route_program(layer), sum_program(layer)})
    CHECK_FALSE(compiler->compile(program).empty());
}

}  // namespace tilesweep::moe
