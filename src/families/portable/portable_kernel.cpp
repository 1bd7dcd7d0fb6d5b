#include "families/portable/portable_kernel.h"

#include <map>
#include <mutex>

#include "device/kernel_source.h"
#include "families/gemm_traits.h"
#include "families/portable/cost_model.h"
#include "families/portable/plan.h"
#include "families/portable/program.h"
#include "families/portable/space.h"

namespace tilesweep {
namespace portable {
namespace {

class PortableKernel final : public Kernel {
 public:
  PortableKernel(const GemmFormat& format, std::shared_ptr<const Kernel> specialist)
      : format_(format), specialist_(std::move(specialist)) {}

  std::string_view name() const override { return "portable"; }
  const std::vector<Parameter>& parameters() const override { return Tiling::fields().parameters(); }

  std::string hash() const override {
    static const std::string hash = gemm_code_hash("portable", kernel_source(kSourceFile));
    return hash;
  }

  bool runs_on(std::string_view arch) const override {
    const std::optional<Target> target = Target::find(arch);
    return target && (!format_.is_fp8() || target->fp8_rate > 0);
  }

  std::optional<ConfigError> check_config(const Values& values, std::string_view arch) const override {
    return check_tiling(read(values), format_, Target::of(arch));
  }

  std::optional<std::string> why_unsupported(const Call& call) const override {
    // A tile's number plus the grid's size must fit in 32 bits, with the smallest tiles too.
    const Partition finest({.block_m = 8, .block_n = kBlock}, call);
    if (finest.tiles_m * finest.tiles_n >= std::int64_t{1} << 30) return "D must have under 2^37 elements";
    return std::nullopt;
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const override {
    constexpr std::size_t kAlone = 192;
    constexpr std::size_t kBesideSpecialist = 3;
    std::vector<Values> all;
    for (const Tiling& tiling :
         search_space(format_, call, device, is_second(call, device) ? kBesideSpecialist : kAlone)) {
      all.push_back(Tiling::fields().write(tiling));
    }
    return all;
  }

  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    return portable::estimate_us(read(values), format_, call, Target::of(device.arch), device);
  }

  // Cached, because the library asks for every new M and a search takes milliseconds.
  Values default_values(std::int64_t m, std::string_view arch) const override {
    const std::lock_guard lock(mutex_);
    Values& values = defaults_[{m, std::string(arch)}];
    if (values.empty()) values = Tiling::fields().write(default_tiling(format_, m, Target::of(arch)));
    return values;
  }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    return write_program(read(values), format_, call);
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    return make_plan(read(values), format_, call, device.info(), std::move(function));
  }

 private:
  static Tiling read(const Values& values) { return Tiling::fields().read(values); }

  bool is_second(const Call& call, const DeviceInfo& device) const {
    return specialist_ && specialist_->runs_on(device.arch) && !specialist_->why_unsupported(call);
  }

  GemmFormat format_;
  std::shared_ptr<const Kernel> specialist_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::int64_t, std::string>, Values> defaults_;
};

}  // namespace
}  // namespace portable

std::shared_ptr<const Kernel> make_portable_kernel(const GemmFormat& format,
                                                   std::shared_ptr<const Kernel> specialist) {
  return std::make_shared<portable::PortableKernel>(format, std::move(specialist));
}

}  // namespace tilesweep
