#include "families/hopper/hopper_kernel.h"

#include "device/kernel_source.h"
#include "families/gemm_traits.h"
#include "families/hopper/cost_model.h"
#include "families/hopper/plan.h"
#include "families/hopper/program.h"
#include "families/hopper/space.h"

namespace tilesweep {
namespace hopper {
namespace {

class HopperKernel final : public Kernel {
 public:
  explicit HopperKernel(const GemmFormat& format) : format_(format) {}

  std::string_view name() const override { return "hopper"; }
  bool runs_on(std::string_view arch) const override { return arch == "sm90"; }
  const std::vector<Parameter>& parameters() const override { return Tiling::parameters(); }

  std::string hash() const override { return format_.is_four_bit() ? hash_of<true>() : hash_of<false>(); }

  std::optional<ConfigError> check_config(const Values& values, std::string_view /*arch*/) const override {
    return check_tiling(Tiling::from(values), format_);
  }

  std::optional<std::string> why_unsupported(const Call& call) const override {
    // Tile indices are 32-bit, and the smallest tile has 64 outputs.
    constexpr std::int64_t kMostTiles = std::int64_t{1} << 30;
    constexpr std::int64_t kMostStrideElements = std::int64_t{1} << 39;  // TMA's strides have 40 bits.
    const int multiple = 16 / format_.input_bytes();
    if (call.lda % multiple != 0 || (!format_.is_four_bit() && call.ldw % multiple != 0)) {
      return fmt::format("the row strides of A and W (K, if they are dense) must be multiples of {}",
                         multiple);
    }
    if (!call.inputs_aligned) return "A and W must start at multiples of 16 bytes";
    // Gates and ups are loaded in whole runs, each of which lies within one block of scales.
    const int run = format_.block_scaled() ? kScaleBlock : kGateRun;
    if (call.gated() && call.output_columns() % run != 0)
      return fmt::format("with an activation, N / 2 must be a multiple of {}", run);
    if (call.gated() && call.ldw >= kMostStrideElements / call.n) return "W is too large for an activation";
    if (call.gathered() && call.lda * format_.input_bytes() > kMaxExtent) return "A's rows are too far apart";
    if (call.groups * call.n > kMaxExtent) return "W has too many rows in all";
    if ((call.m / 8 + call.groups) * (call.n / 8 + 1) > kMostTiles) return "D has too many elements";
    return std::nullopt;
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const override {
    std::vector<Values> all;
    for (const Tiling& tiling : search_space(format_, call, device)) all.push_back(tiling.values());
    return all;
  }

  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    return hopper::estimate_us(Tiling::from(values), format_, call, device);
  }

  Values default_values(std::int64_t m, std::string_view /*arch*/) const override {
    return default_tiling(format_, m).values();
  }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    return write_program(specialize(Tiling::from(values), format_, call), format_, call);
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& /*device*/,
                             std::shared_ptr<const Function> function) const override {
    return make_plan(specialize(Tiling::from(values), format_, call), format_, call, std::move(function));
  }

 private:
  template <bool FourBit>
  std::string hash_of() const {
    static const std::string hash = gemm_code_hash("hopper", kernel_source(source_file(format_)));
    return hash;
  }
  GemmFormat format_;
};

}  // namespace
}  // namespace hopper

std::shared_ptr<const Kernel> make_hopper_kernel(const GemmFormat& format) {
  return std::make_shared<hopper::HopperKernel>(format);
}

}  // namespace tilesweep
