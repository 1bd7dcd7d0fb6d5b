#include "device/hip/runtime.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "device/device.h"
#include "support/files.h"
#include "support/shared_library.h"

namespace tilesweep::hip {
namespace {

std::vector<std::string> runtime_candidates() {
  const std::vector<std::string> names{"libamdhip64.so.7", "libamdhip64.so.6"};
  // Streams and pointers belong to the runtime that the process already has, such as PyTorch's own copy.
  for (const std::string& name : {names[0], names[1], std::string("libamdhip64.so")}) {
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) return {name};
  }
  std::vector<std::string> folders;
  if (const auto root = environment("ROCM_PATH")) folders.push_back(*root + "/lib/");
  folders.emplace_back();
  if (const auto prefix = environment("CONDA_PREFIX")) folders.push_back(*prefix + "/lib/");
  folders.emplace_back("/opt/rocm/lib/");
  std::vector<std::string> candidates;
  for (const std::string& folder : folders) {
    for (const std::string& name : names) candidates.push_back(folder + name);
  }
  return candidates;
}

Runtime load_runtime() {
  const SharedLibrary library("the HIP runtime (ROCm 6 or 7)", runtime_candidates());
  Runtime api;
#define TILESWEEP_BIND(member, symbol, parameters) library.bind(api.member, #symbol);
  TILESWEEP_HIP_FUNCTIONS(TILESWEEP_BIND)
#undef TILESWEEP_BIND
  return api;
}

}  // namespace

const Runtime& runtime() {
  static const Runtime api = load_runtime();
  return api;
}

std::string release() {
  constexpr int kMajor = 10'000'000;
  constexpr int kMinor = 100'000;
  int version = 0;
  check(runtime().version(&version), "tell its version");
  return fmt::format("{}.{}.{}", version / kMajor, version % kMajor / kMinor, version % kMinor);
}

std::vector<std::string> beside_runtime(std::string_view name, const std::vector<int>& versions) {
  Dl_info loaded{};
  dladdr(reinterpret_cast<const void*>(runtime().version), &loaded);
  const std::string path =
      std::filesystem::path(loaded.dli_fname).replace_filename(fmt::format("lib{}.so", name));
  std::vector<std::string> candidates;
  candidates.reserve(versions.size() + 1);
  for (const int version : versions) candidates.push_back(fmt::format("{}.{}", path, version));
  candidates.push_back(path);
  return candidates;
}

void check(Result result, const char* doing) {
  if (result == 0) return;
  const char* name = "an unknown error";
  runtime().error_name(result, &name);
  // Otherwise the caller's framework would report HIP's last error as its own.
  runtime().forget_error();
  constexpr std::array kFaults{kErrorIllegalAddress, kErrorLaunchTimeout, kErrorAssert, kErrorLaunchFailed};
  if (std::ranges::find(kFaults, result) != kFaults.end()) throw DeviceFault("a kernel faulted: {}", name);
  throw DeviceError("HIP could not {}: {}", doing, name);
}

}  // namespace tilesweep::hip
