#include "families/portable/target.h"

#include <charconv>

#include "support/error.h"

namespace tilesweep::portable {
namespace {

constexpr int kKibibyte = 1024;

// Unknown later architectures get the lowest limits of any recent one.
std::optional<Target> nvidia_target(int capability) {
  if (capability < 80) return std::nullopt;
  Target target{.unit = kMmaSync,
                .shared_limit = 99 * kKibibyte,
                .sm_registers = 64 * kKibibyte,
                .multiply_rate = 512,
                .fp8_rate = capability >= 89 ? 1024 : 0,
                .clusters = capability >= 90,
                .launch_control = capability >= 100};
  if (capability == 80 || capability == 87) {
    target.shared_limit = 163 * kKibibyte;
    target.multiply_rate = 1024;
  } else if (capability >= 90 && capability < 120) {
    target.shared_limit = 227 * kKibibyte;
    target.multiply_rate = 1300;  // mma.sync reaches about two thirds of what these tensor cores can do.
    target.fp8_rate = 1000;
  }
  return target;
}

}  // namespace

std::optional<Target> Target::find(std::string_view arch) {
  if (arch == "gfx90a") return Target{kMfma, 64 * kKibibyte, 128 * kKibibyte, 512, 0};
  if (arch == "gfx942") return Target{kMfma, 64 * kKibibyte, 128 * kKibibyte, 1024, 2048};
  if (arch == "gfx950") return Target{kMfma, 160 * kKibibyte, 128 * kKibibyte, 1024, 2048};
  // On RDNA, HIP counts a pair of compute units as one multiprocessor.
  if (arch.starts_with("gfx11")) return Target{kWmma11, 64 * kKibibyte, 128 * kKibibyte, 512, 0};
  if (arch.starts_with("gfx120")) return Target{kWmma12, 64 * kKibibyte, 128 * kKibibyte, 1024, 2048};
  int capability = 0;
  const char* end = arch.data() + arch.size();
  if (!arch.starts_with("sm") || std::from_chars(arch.data() + 2, end, capability).ptr != end)
    return std::nullopt;
  return nvidia_target(capability);
}

Target Target::of(std::string_view arch) {
  if (const std::optional<Target> target = find(arch)) return *target;
  throw UsageError("the portable kernel does not run on {}", arch);
}

}  // namespace tilesweep::portable
