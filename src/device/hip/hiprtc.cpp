#include <fmt/ranges.h>

#include "device/hip/hip.h"
#include "device/hip/runtime.h"
#include "device/rtc.h"

namespace tilesweep {
namespace hip {
namespace {

// hipRTC crashes on an architecture that it does not know, so the compiler behind it is asked first.
bool is_known(std::string_view arch) {
  const SharedLibrary library("ROCm's code object manager", beside_runtime("amd_comgr", {3, 2}));
  int (*count_known)(std::size_t*) = nullptr;
  int (*name_known)(std::size_t, const char**) = nullptr;
  library.bind(count_known, "amd_comgr_get_isa_count");
  library.bind(name_known, "amd_comgr_get_isa_name");
  std::size_t count = 0;
  count_known(&count);
  for (std::size_t i = 0; i < count; ++i) {
    const char* name = "";
    name_known(i, &name);
    if (name == fmt::format("amdgcn-amd-amdhsa--{}", arch)) return true;
  }
  return false;
}

class Hiprtc final : public Compiler {
 public:
  explicit Hiprtc(std::string_view arch)
      : rtc_({"hipRTC (part of ROCm)", beside_runtime("hiprtc", {std::stoi(release_)})}, "hiprtc", "Code"),
        options_{fmt::format("--offload-arch={}", arch), "-std=c++17", "-O3"} {
    if (!is_known(arch)) throw Error("hipRTC {} does not know the architecture {}", release_, arch);
  }

  std::string identity() const override {
    return fmt::format("hipRTC {} {}", release_, fmt::join(options_, " "));
  }
  std::string compile(const Program& program) const override { return rtc_.compile(program, options_); }

 private:
  std::string release_ = release();  // hiprtcVersion gives the same answer in every release.
  Rtc rtc_;
  std::vector<std::string> options_;
};

}  // namespace
}  // namespace hip

std::unique_ptr<Compiler> open_hiprtc(std::string_view arch) { return std::make_unique<hip::Hiprtc>(arch); }

}  // namespace tilesweep
