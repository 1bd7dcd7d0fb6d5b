#include "runtime/self_check.h"

#include <algorithm>

#include "harness/testbed.h"
#include "support/hash.h"

namespace tilesweep {
bool needs_self_check(const DeviceInfo& device) {
  return device.backend != Backend::cpu && device.arch != "sm90";
}

Call probe_call(const Operation& operation, const Config& config, const Call& call) {
  Call fewer_rows = call;
  fewer_rows.m = shrunk_extent(call.m, 256);

  const std::string wanted = config.program(call)->text;
  for (const Call& probe : {operation.reference().narrowed(fewer_rows), fewer_rows}) {
    if (config.program(probe)->text == wanted) return probe;
  }
  return call;
}

void SelfCheck::require(const Family& family, const Config& config, const Call& call, Stream stream) {
  const std::string key = content_hash(config.program(call)->text);
  const std::string& arch = device_.info().arch;
  const std::lock_guard lock(mutex_);
  if (!faults_.contains(key)) {
    if (device_.is_capturing(stream)) {
      throw Error(
          "on {} an untuned kernel is checked at its first use, which cannot be during graph capture: "
          "make this call, or warm it up, before capturing",
          arch);
    }
    const Call probe = probe_call(*family.operation, config, call);
    Harness harness(device_, Harness::Use::verification_only);
    const auto mismatch = Testbed(harness, *family.operation, probe).verify(*harness.plan(config, probe));
    faults_[key] = mismatch
                       ? std::optional(fmt::format("{}x{}x{} {}", probe.m, probe.n, probe.k, mismatch->log))
                       : std::nullopt;
  }
  if (const std::optional<std::string>& fault = faults_[key]) {
    throw Error("{} with {} is wrong on {}, and was not launched: at {}", family.name, config.text(), arch,
                *fault);
  }
}

}  // namespace tilesweep
