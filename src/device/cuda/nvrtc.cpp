#include <dlfcn.h>
#include <fmt/ranges.h>

#include <array>
#include <filesystem>

#include "device/cuda/cuda.h"
#include "device/rtc.h"

namespace tilesweep {
namespace {

class Nvrtc final : public Compiler {
 public:
  Nvrtc(const SharedLibrary& library, std::string_view arch) : rtc_(library, "nvrtc", "CUBIN") {
    int (*version)(int*, int*) = nullptr;
    library.bind(version, "nvrtcVersion");
    version(&release_.first, &release_.second);
    Dl_info self{};
    std::error_code ignored;
    if (dladdr(reinterpret_cast<const void*>(version), &self) != 0) {
      folder_ = std::filesystem::canonical(self.dli_fname, ignored).parent_path();
    }
    load_builtins();

    // The "a" targets add the instructions that only that architecture has.
    const int capability = known_capability(library, arch);
    options_ = {fmt::format("-arch=sm_{}{}", capability, capability >= 90 ? "a" : ""), "-std=c++17",
                "-default-device", "-w"};
    if (release_ >= std::pair(12, 4)) options_.emplace_back("--minimal");
    // NVRTC's own cache would start the driver in every compiling process.
    if (release_ >= std::pair(12, 9)) options_.emplace_back("--no-cache");
  }

  std::string identity() const override {
    return fmt::format("NVRTC {}.{} {}", release_.first, release_.second, fmt::join(options_, " "));
  }

  // A user's kernel may include the toolkit's headers, which lie beside NVRTC in a toolkit, in a conda
  // environment and in wheels.
  std::string compile(const Program& program) const override {
    std::vector<std::string> options = options_;
    for (const char* headers :
         {"../include", "../targets/x86_64-linux/include", "../../cuda_runtime/include"}) {
      options.push_back("-I" + (folder_ / headers).string());
    }
    try {
      return rtc_.compile(program, options);
    } catch (const CompileError& error) {
      const std::optional<NvrtcFeature> feature = missing_nvrtc_feature(release_, program.text, error.what());
      if (!feature) throw;
      throw CompilerTooOld(
          "{} needs NVRTC {}.{} or later, but the one in {} is {}.{}: install a later CUDA toolkit, or name "
          "the "
          "folder of a later NVRTC in TILESWEEP_CUDA_LIBRARY_DIR",
          feature->name, feature->since.first, feature->since.second, folder_.string(), release_.first,
          release_.second);
    }
  }

 private:
  // NVRTC opens its built-in library by name alone, which fails in a folder that the loader does not search,
  // such as a wheel's. One that is loaded already is found. If it is not here, NVRTC looks and reports
  // itself.
  void load_builtins() const {
    const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", release_.first, release_.second);
    dlopen((folder_ / name).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  int known_capability(const SharedLibrary& library, std::string_view arch) const {
    int (*count_known)(int*) = nullptr;
    int (*list_known)(int*) = nullptr;
    library.bind(count_known, "nvrtcGetNumSupportedArchs");
    library.bind(list_known, "nvrtcGetSupportedArchs");
    int count = 0;
    count_known(&count);
    std::vector<int> known(count);
    list_known(known.data());
    for (const int capability : known) {
      if (arch == fmt::format("sm{}", capability)) return capability;
    }
    throw Error("NVRTC {}.{} does not know the architecture {}", release_.first, release_.second, arch);
  }

  Rtc rtc_;
  std::filesystem::path folder_;
  std::pair<int, int> release_;
  std::vector<std::string> options_;
};

}  // namespace

std::optional<NvrtcFeature> missing_nvrtc_feature(std::pair<int, int> release, std::string_view source,
                                                  std::string_view log) {
  struct Symptom {
    NvrtcFeature feature;
    std::string_view in_source;
    std::string_view in_log;
  };
  // The latest first, so that one upgrade is enough.
  constexpr std::array kSymptoms{
      Symptom{{"mma.sync on FP8", {12, 4}}, "e4m3", "Unexpected instruction types specified for 'mma'"},
      Symptom{{"passing data within a cluster (st.async)", {12, 1}}, "st.async", "instruction: 'st.async'"},
      Symptom{{"conversion of FP8 on sm89", {12, 1}}, "e4m3", ".e5m2x2' requires .target sm_90"},
  };
  for (const auto& [feature, in_source, in_log] : kSymptoms) {
    if (release < feature.since && source.find(in_source) != std::string_view::npos &&
        log.find(in_log) != std::string_view::npos) {
      return feature;
    }
  }
  return std::nullopt;
}

std::unique_ptr<Compiler> open_nvrtc(std::string_view arch) {
  return std::make_unique<Nvrtc>(
      SharedLibrary("NVRTC (part of the CUDA toolkit)", cuda_library_candidates("nvrtc")), arch);
}

}  // namespace tilesweep
