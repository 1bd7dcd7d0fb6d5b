// Whole MoE layers through the C interface, against the definition written out again.
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "helpers/device_array.h"
#include "helpers/gpu.h"
#include "tilesweep.h"

namespace tilesweep {
namespace {

struct LayerSpec {
  int scaling = TILESWEEP_UNSCALED;
  int activation = TILESWEEP_SILU;
  bool bias = false;
  bool scale_per_expert = false;
  int experts = 5;
  int top_k = 3;
  int hidden = 160;
  int intermediate = 96;

  bool is_fp8() const { return scaling == TILESWEEP_ROW_SCALED || scaling == TILESWEEP_BLOCK_SCALED; }
};

void require_ok(tilesweep_status status) {
  INFO(tilesweep_last_error());
  REQUIRE(status == TILESWEEP_OK);
}

float centred(std::mt19937& random) { return 0x1p-31F * static_cast<float>(random()) - 1; }
float to_bf16(double value) { return to_float(from_float<Bf16>(static_cast<float>(value))); }

std::vector<Bf16> centred_bf16(std::size_t count, std::mt19937& random) {
  std::vector<Bf16> values(count);
  for (Bf16& value : values) value = from_float<Bf16>(centred(random));
  return values;
}

// One product's operands on a device, and the values that they stand for.
class ExpertWeights {
 public:
  ExpertWeights(Device& device, const LayerSpec& spec, int n, int k, std::mt19937& random)
      : device_(device),
        spec_(spec),
        n_(n),
        k_(k),
        values_(std::size_t{1} * spec.experts * n * k),
        biases_(centred_bf16(spec.bias ? spec.experts * n : 0, random)) {
    bias = keep(biases_);
    if (spec.scaling == TILESWEEP_UNSCALED) {
      for (float& value : values_) value = to_bf16(centred(random) / 4);
      std::vector<Bf16> narrow(values_.size());
      std::ranges::transform(values_, narrow.begin(), from_float<Bf16>);
      w = keep(narrow);
    } else if (spec.is_fp8()) {
      make_fp8(random);
    } else {
      make_four_bit(random);
    }
  }

  std::vector<double> multiply(int expert, std::vector<float> input) const {
    if (spec_.is_fp8()) round_to_fp8(input);
    std::vector<double> output(n_);
    for (std::size_t i = 0, row = std::size_t{1} * expert * n_; i < output.size(); ++i, ++row) {
      output[i] = std::inner_product(input.data(), input.data() + k_, &values_[row * k_],
                                     spec_.bias ? double{to_float(biases_[row])} : 0);
    }
    return output;
  }

  void* w = nullptr;
  float* scale = nullptr;
  void* bias = nullptr;

 private:
  template <typename T>
  T* keep(const std::vector<T>& values) {
    const auto array = std::make_shared<DeviceArray<T>>(device_, values);
    kept_.push_back(array);
    return array->data();
  }

  void round_to_fp8(std::vector<float>& row) const {
    const int width = spec_.scaling == TILESWEEP_BLOCK_SCALED ? 128 : k_;
    for (int first = 0; first < k_; first += width) {
      const std::span segment = std::span(row).subspan(first, std::min(width, k_ - first));
      const float step =
          std::abs(std::ranges::max(segment, {}, [](float value) { return std::abs(value); })) / 448;
      for (float& value : segment) value = step * to_float(from_float<Fp8>(value * (1 / step)));
    }
  }

  void make_fp8(std::mt19937& random) {
    std::vector<float> scales(std::size_t{1} * spec_.experts * n_);
    for (float& one : scales) one = (2 + centred(random)) / 8;
    std::vector<Fp8> narrow(values_.size());
    for (std::size_t i = 0; i < narrow.size(); ++i) {
      const std::size_t row = i / k_;
      const std::size_t block =
          (row / n_ * ceil_div(n_, 128) + row % n_ / 128) * ceil_div(k_, 128) + i % k_ / 128;
      narrow[i] = from_float<Fp8>(centred(random));
      values_[i] = to_float(narrow[i]) * scales[spec_.scaling == TILESWEEP_BLOCK_SCALED ? block
                                                : spec_.scale_per_expert                ? row / n_
                                                                                        : row];
    }
    w = keep(narrow);
    scale = keep(scales);
  }

  // The scales are 1/16 or 1/32.
  void make_four_bit(std::mt19937& random) {
    const bool int4 = spec_.scaling == TILESWEEP_INT4;
    const int group = spec_.scaling == TILESWEEP_NVFP4 ? 16 : 32;
    constexpr std::array kE2m1{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
    std::vector<u8> codes(values_.size());
    std::vector<Bf16> wide_scales;
    std::vector<u8> narrow_scales;
    for (std::size_t first = 0; first < codes.size(); first += group) {
      const int exponent = -4 - static_cast<int>(random() % 2);
      const float step = std::ldexp(1.0F, exponent);
      wide_scales.push_back(from_float<Bf16>(step));
      narrow_scales.push_back(spec_.scaling == TILESWEEP_MXFP4 ? 127 + exponent
                                                               : from_float<Fp8Ocp>(step).bits);
      for (std::size_t i = first; i < first + group; ++i) {
        const int code = codes[i] = random() % 16;
        values_[i] = step * (int4       ? static_cast<float>(code - 8)
                             : code < 8 ? kE2m1.at(code)
                                        : -kE2m1.at(code - 8));
      }
    }
    scale = keep(std::vector<float>(int4 ? 0 : spec_.experts * n_));
    tilesweep_pack_args args{.size = sizeof args,
                             .backend = static_cast<int>(device_.info().backend),
                             .scaling = spec_.scaling,
                             .groups = spec_.experts,
                             .group_size = int4 ? group : 0,
                             .n = n_,
                             .k = k_,
                             .codes = keep(codes),
                             .scales = int4 ? static_cast<void*>(keep(wide_scales)) : keep(narrow_scales),
                             .row_scales = scale};
    std::size_t bytes = 0;
    require_ok(tilesweep_packed_size(&args, &bytes));
    w = args.packed = keep(std::vector<u8>(bytes));
    require_ok(tilesweep_pack_4bit(&args, nullptr));
    device_.synchronize(nullptr);
  }

  Device& device_;
  LayerSpec spec_;
  int n_, k_;
  std::vector<float> values_;
  std::vector<Bf16> biases_;
  std::vector<std::shared_ptr<void>> kept_;
};

double gated(int activation, double gate, double up) {
  if (activation == TILESWEEP_GELU_TANH)
    return gate / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (gate + 0.044715 * gate * gate * gate))) * up;
  if (activation == TILESWEEP_SILU) return gate / (1 + std::exp(-gate)) * up;
  gate = std::min(gate, 7.0);
  return gate / (1 + std::exp(-1.702 * gate)) * (std::clamp(up, -7.0, 7.0) + 1);
}

class TestLayer {
 public:
  TestLayer(Device& device, const LayerSpec& spec)
      : device_(device),
        spec_(spec),
        gate_up_(device, spec, 2 * spec.intermediate, spec.hidden, random_),
        down_(device, spec, spec.hidden, spec.intermediate, random_) {}

  // With the weights, but no other pointers.
  tilesweep_moe_args arguments(std::int64_t tokens) const {
    const int group_size = spec_.scaling == TILESWEEP_INT4 ? 32 : 0;
    return {.size = sizeof(tilesweep_moe_args),
            .backend = static_cast<int>(device_.info().backend),
            .scaling = spec_.scaling,
            .activation = spec_.activation,
            .experts = spec_.experts,
            .top_k = spec_.top_k,
            .tokens = tokens,
            .hidden = spec_.hidden,
            .intermediate = spec_.intermediate,
            .weights_are_fp32 = 1,
            .w_gate_up = gate_up_.w,
            .w_down = down_.w,
            .gate_up_scale = gate_up_.scale,
            .down_scale = down_.scale,
            .gate_up_bias = gate_up_.bias,
            .down_bias = down_.bias,
            .gate_up_scale_per_expert = spec_.scale_per_expert ? 1 : 0,
            .down_scale_per_expert = spec_.scale_per_expert ? 1 : 0,
            .gate_up_group_size = group_size,
            .down_group_size = group_size};
  }

  // A graph runs the layer on two routings in turn, in one workspace, and the second time in place.
  void check(std::int64_t tokens) {
    INFO("scaling " << spec_.scaling << ", hidden " << spec_.hidden << ", " << tokens << " tokens");
    const std::vector<Bf16> x = centred_bf16(tokens * spec_.hidden, random_);
    std::vector<float> weights(tokens * spec_.top_k);
    for (float& weight : weights) weight = 1 + centred(random_) / 2;
    const std::array ids{draw_ids(tokens), draw_ids(tokens)};
    const std::array y{DeviceArray(device_, std::vector(x.size(), Bf16{0xffff})), DeviceArray(device_, x)};
    const std::array device_ids{DeviceArray(device_, ids[0]), DeviceArray(device_, ids[1])};
    const DeviceArray device_weights(device_, weights);

    tilesweep_moe_args args = arguments(tokens);
    require_ok(tilesweep_moe_workspace_size(&args, &args.workspace_bytes));
    const Buffer workspace = device_.allocate(args.workspace_bytes);
    args.workspace = workspace.get();
    args.x = y[1].data();
    args.topk_weights = device_weights.data();
    const std::shared_ptr<void> stream = device_.create_stream();
    const auto run = [&] {
      for (const int i : {0, 1}) {
        args.topk_ids = device_ids.at(i).data();
        args.y = y.at(i).data();
        require_ok(tilesweep_moe(&args, stream.get()));
      }
    };
    device_.fill(workspace.get(), 0xff, args.workspace_bytes, stream.get());
    run();
    const std::array first{y[0].read(stream.get()), y[1].read(stream.get())};
    for (const int i : {0, 1}) compare(x, ids.at(i), weights, first.at(i));

    const std::unique_ptr<Graph> graph = device_.record(stream.get(), run);
    for (int replay = 0; replay < (device_.info().backend == Backend::cpu ? 1 : 20); ++replay) {
      y[1].write(x);
      graph->launch(stream.get());
      for (const int i : {0, 1})
        CHECK(std::memcmp(y.at(i).read(stream.get()).data(), first.at(i).data(), x.size() * sizeof(Bf16)) ==
              0);
    }
  }

 private:
  // Some name no expert. All of the second token's do.
  std::vector<i32> draw_ids(std::int64_t tokens) {
    std::vector<i32> ids(tokens * spec_.top_k);
    for (std::size_t i = 0; i < ids.size(); ++i)
      ids[i] = i / spec_.top_k == 1 ? -1 : static_cast<i32>(random_() % (spec_.experts + 1));
    return ids;
  }

  std::vector<double> expert_output(int expert, std::span<const Bf16> x) const {
    std::vector<float> input(x.size());
    std::ranges::transform(x, input.begin(), [](Bf16 value) { return to_float(value); });
    const std::vector<double> both = gate_up_.multiply(expert, input);
    std::vector<float> intermediate(spec_.intermediate);
    for (int i = 0; i < spec_.intermediate; ++i)
      intermediate[i] = to_bf16(gated(spec_.activation, both[i], both[i + spec_.intermediate]));
    return down_.multiply(expert, intermediate);
  }

  // The first tokens, and a few of the rest. Now and then a value on the way rounds the other way.
  void compare(std::span<const Bf16> x, const std::vector<i32>& ids, const std::vector<float>& weights,
               const std::vector<Bf16>& y) const {
    const std::size_t hidden = spec_.hidden;
    const std::size_t tokens = x.size() / hidden;
    for (std::size_t token = 0; token < tokens; token += token < 2 ? 1 : ceil_div(tokens, 3) - 1) {
      std::vector<double> right(hidden);
      for (std::size_t i = token * spec_.top_k; i < (token + 1) * spec_.top_k; ++i) {
        if (ids[i] < 0 || ids[i] >= spec_.experts) continue;
        const std::vector<double> output = expert_output(ids[i], x.subspan(token * hidden, hidden));
        for (std::size_t j = 0; j < hidden; ++j) right[j] += weights[i] * to_bf16(output[j]);
      }
      double size = 0;
      double error = 0;
      for (std::size_t j = 0; j < hidden; ++j) {
        size = std::hypot(size, right[j]);
        error = std::hypot(error, right[j] - to_float(y[token * hidden + j]));
      }
      INFO("token " << token);
      CHECK(error <= (spec_.is_fp8() ? 0.04 : 0.005) * size);
    }
  }

  Device& device_;
  LayerSpec spec_;
  std::mt19937 random_{1};
  ExpertWeights gate_up_;
  ExpertWeights down_;
};

const std::array<LayerSpec, 7> kLayerSpecs{{
    {},
    {.scaling = TILESWEEP_ROW_SCALED, .activation = TILESWEEP_GELU_TANH, .bias = true},
    {.scaling = TILESWEEP_ROW_SCALED,
     .activation = TILESWEEP_GELU_TANH,
     .bias = true,
     .scale_per_expert = true},
    {.scaling = TILESWEEP_MXFP4, .activation = TILESWEEP_SWIGLUOAI, .bias = true},
    {.scaling = TILESWEEP_BLOCK_SCALED},
    {.scaling = TILESWEEP_INT4},
    {.scaling = TILESWEEP_NVFP4},
}};

Device& moe_cpu() {
  static const std::unique_ptr<Device> device = open_device("cpu");
  return *device;
}

}  // namespace

TEST_CASE("an MoE layer on the CPU matches its definition", "[moe]") {
  // The Python package's tests run the other formats.
  for (const LayerSpec& spec : std::span(kLayerSpecs).first(3)) TestLayer(moe_cpu(), spec).check(7);
}

TEST_CASE("an MoE layer on the CPU matches its definition in every format", "[.][moe_widely]") {
  for (const LayerSpec& spec : kLayerSpecs) TestLayer(moe_cpu(), spec).check(70);
}

TEST_CASE("an MoE layer on the GPU matches its definition", "[gpu][moe]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  for (LayerSpec spec : kLayerSpecs) {
    spec.experts = 12;
    spec.top_k = 8;
    spec.hidden = 384;
    spec.intermediate = 256;
    TestLayer layer(gpu_harness()->device(), spec);
    for (const int tokens : {1, 40, 1100}) layer.check(tokens);
  }
  // Sizes that only the portable kernels take.
  TestLayer(gpu_harness()->device(), {.scaling = TILESWEEP_BLOCK_SCALED, .hidden = 131, .intermediate = 75})
      .check(9);
}

TEST_CASE("an MoE layer is explained and warmed up with no pointers", "[moe]") {
  const TestLayer layer(moe_cpu(), {});
  tilesweep_moe_args args = layer.arguments(1);
  args.w_gate_up = args.w_down = nullptr;
  const tilesweep_moe_args* const list = &args;
  require_ok(tilesweep_warm_up_moe(&list, 1, nullptr));
  const char* text = nullptr;
  require_ok(tilesweep_explain_moe(&args, nullptr, &text));
  for (const char* product : {"gate_up", "down"})
    CHECK(nlohmann::json::parse(text).at(product).at("family") == "GROUPED_GEMM-A16W16");
}

TEST_CASE("a bad MoE call says what is wrong", "[moe]") {
  using Args = tilesweep_moe_args;
  const TestLayer layer(moe_cpu(), {});
  Args good = layer.arguments(2);
  require_ok(tilesweep_moe_workspace_size(&good, &good.workspace_bytes));
  const Buffer memory = moe_cpu().allocate(good.workspace_bytes);
  good.topk_ids = good.topk_weights = good.x = good.y = good.workspace = memory.get();
  const std::vector<std::pair<const char*, void (*)(Args&)>> faults{
      {"activation is 0", [](Args& args) { args.activation = 0; }},
      {"experts is 2049", [](Args& args) { args.experts = 2049; }},
      {"top_k is 0", [](Args& args) { args.top_k = 0; }},
      {"tokens is 1073741824", [](Args& args) { args.tokens = 1 << 30; }},
      {"ldy is 3", [](Args& args) { args.ldy = 3; }},
      {"topk_ids is null", [](Args& args) { args.topk_ids = nullptr; }},
      {"workspace is null", [](Args& args) { args.workspace = nullptr; }},
      {"but the call needs", [](Args& args) { --args.workspace_bytes; }},
      {"in the down product, w is null", [](Args& args) { args.w_down = nullptr; }},
      {"in the gate-up product, a scale per tensor", [](Args& args) { args.gate_up_scale_per_expert = 1; }}};
  for (const auto& [message, spoil] : faults) {
    Args args = good;
    spoil(args);
    CHECK(tilesweep_moe(&args, nullptr) == TILESWEEP_INVALID_ARGUMENT);
    CHECK_THAT(tilesweep_last_error(), mentions(message));
  }
  const Args empty = layer.arguments(0);
  CHECK(tilesweep_moe(&empty, nullptr) == TILESWEEP_OK);
}

}  // namespace tilesweep
