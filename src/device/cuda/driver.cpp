#include "device/cuda/driver.h"

#include <sstream>

#include "device/cuda/cuda.h"
#include "support/files.h"
#include "support/shared_library.h"

namespace tilesweep {
namespace cuda {
namespace {

SharedLibrary driver_library() { return {"the NVIDIA driver", {"libcuda.so.1"}}; }

std::string describe(const Driver& api, Result result) {
  const char* name = "an unknown error";
  const char* text = "";
  if (api.error_name(result, &name) != 0 || api.error_text(result, &text) != 0)
    return fmt::format("error {}", result);
  return fmt::format("{} ({})", text, name);
}

Driver load_driver() {
  const SharedLibrary library = driver_library();
  Driver api;
#define TILESWEEP_BIND(member, symbol, parameters) library.bind(api.member, #symbol);
  TILESWEEP_CUDA_FUNCTIONS(TILESWEEP_BIND)
#undef TILESWEEP_BIND
  const Result result = api.init(0);
  if (result == kErrorNoDevice) throw Error("the NVIDIA driver sees no GPU");
  if (result != 0) throw Error("the NVIDIA driver did not start: {}", describe(api, result));
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = load_driver();
  return api;
}

int driver_release() {
  Result (*get_version)(int*) = nullptr;
  try {
    driver_library().bind(get_version, "cuDriverGetVersion");
  } catch (const Error&) {
    return 0;
  }
  int release = 0;
  get_version(&release);
  return release;
}

void throw_error(Result result, const char* doing) {
  const bool lost = result == kErrorIllegalAddress || result == kErrorLaunchTimeout ||
                    result == kErrorAssert || (result >= kErrorHardwareStack && result <= kErrorLaunchFailed);
  if (lost) throw DeviceFault("a kernel faulted: {}", describe(driver(), result));
  throw DeviceError("CUDA could not {}: {}", doing, describe(driver(), result));
}

}  // namespace cuda

std::vector<std::string> cuda_library_candidates(std::string_view name) {
  std::vector<std::string> folders;
  std::istringstream chosen(environment("TILESWEEP_CUDA_LIBRARY_DIR").value_or(""));
  for (std::string folder; std::getline(chosen, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder + "/");
  }
  folders.emplace_back();
  if (const auto home = environment("CUDA_HOME")) folders.push_back(*home + "/lib64/");
  if (const auto prefix = environment("CONDA_PREFIX")) folders.push_back(*prefix + "/lib/");
  folders.emplace_back("/usr/local/cuda/lib64/");

  const int newest = cuda::driver_release() / 1000;
  std::vector<std::string> candidates;
  for (const std::string& folder : folders) {
    for (const int major : {13, 12}) {
      if (newest == 0 || major <= newest)
        candidates.push_back(fmt::format("{}lib{}.so.{}", folder, name, major));
    }
  }
  return candidates;
}

}  // namespace tilesweep
