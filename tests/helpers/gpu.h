// Running and compiling many configs of a GPU kernel.
#pragma once

#include <map>
#include <mutex>

#include "harness/testbed.h"
#include "helpers/testing.h"
#include "support/parallel.h"

namespace tilesweep {

// A harness on the first GPU, or null if there is none.
inline Harness* gpu_harness() {
  static Harness* const harness = []() -> Harness* {
    for (const Discovery& found : discover_devices()) {
      if (found.backend == Backend::cpu || found.devices.empty()) continue;
      return new Harness(*open_device(found.devices.front().id).release());
    }
    return nullptr;
  }();
  return harness;
}

// Null if it is not installed.
inline std::unique_ptr<Compiler> gpu_compiler(Backend backend, std::string_view arch) {
  try {
    return open_compiler(backend, arch);
  } catch (const Error&) {
    return nullptr;
  }
}

struct KernelCase {
  Config config;
  Call call;
  std::vector<std::int32_t> group_ends = {};  // Empty for uneven routing.

  std::string text() const {
    return fmt::format("{}x{}x{} {}, {} groups, strides {} {} {}, bias {}, aligned {} {}: {}", call.m, call.n,
                       call.k, dtype_name(call.dtype), call.groups, call.lda, call.ldw, call.ldd, call.bias,
                       call.inputs_aligned, call.output_aligned, config.text());
  }
};

// Fills the compile cache on all cores. A failure throws.
inline void compile_cases(const std::vector<KernelCase>& cases, const Compiler& compiler) {
  const CompileCache cache(compiler.identity());
  std::map<std::string, Program> distinct;
  for (const KernelCase& one : cases) {
    if (const auto program = one.config.program(one.call))
      distinct.try_emplace(cache.key(*program), *program);
  }
  const std::vector<std::pair<std::string, Program>> programs(distinct.begin(), distinct.end());
  parallel_for(programs.size(), [&](std::size_t i) { cache.get(programs[i].second, compiler); });
}

// Checks each case on all the data sets, and for repeatable bits.
inline void check_cases(Harness& harness, const Operation& operation, const std::vector<KernelCase>& cases) {
  const DeviceInfo& device = harness.device().info();
  compile_cases(cases, *open_compiler(device.backend, device.arch));
  for (const KernelCase& one : cases) {
    INFO(one.text());
    Testbed testbed(harness, operation, one.call, one.group_ends);
    const std::optional<Mismatch> mismatch = testbed.verify(*harness.plan(one.config, one.call));
    CHECK((mismatch ? mismatch->log : "").empty());
    if (mismatch) WARN(mismatch->log);
  }
}

}  // namespace tilesweep
