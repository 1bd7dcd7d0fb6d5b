#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "device/cpu/cpu.h"
#include "support/process.h"

namespace tilesweep {
namespace {

// A shared library loaded from memory, which works where the temporary folder is mounted noexec.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const std::string& binary)
      : file_(memfd_create("tilesweep-kernel", MFD_CLOEXEC)),
        path_(fmt::format("/proc/self/fd/{}", file_.get())) {
    if (file_.get() < 0 || write(file_.get(), binary.data(), binary.size()) != std::ssize(binary)) {
      throw DeviceError("cannot hold a kernel in memory: {}", std::strerror(errno));
    }
    handle_ = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) throw DeviceError("cannot load a kernel: {}", dlerror());
  }
  LoadedLibrary(const LoadedLibrary&) = delete;
  LoadedLibrary& operator=(const LoadedLibrary&) = delete;
  ~LoadedLibrary() {
    dlclose(handle_);
    // The loader knows libraries by path. One that it keeps, say for a thread_local's destructor, must keep
    // its descriptor too, or it would be returned in place of the next kernel with that number.
    if (dlopen(path_.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) file_.release();
  }

  void* symbol(const std::string& name) const { return dlsym(handle_, name.c_str()); }

 private:
  Descriptor file_;
  std::string path_;
  void* handle_ = nullptr;
};

class CpuFunction final : public Function {
 public:
  CpuFunction(const std::string& binary, const std::string& entry)
      : library_(binary), entry_(reinterpret_cast<Entry>(library_.symbol(entry))) {
    if (entry_ == nullptr) throw DeviceError("the kernel has no extern \"C\" function '{}'", entry);
  }

  void launch(const Geometry&, void** arguments, Stream, Overlap) const override { entry_(arguments); }
  int resident_clusters(const Geometry&) const override { return 1; }

 private:
  using Entry = void (*)(void**);

  LoadedLibrary library_;
  Entry entry_;
};

}  // namespace

std::unique_ptr<Function> load_cpu_function(const std::string& binary, const std::string& entry) {
  return std::make_unique<CpuFunction>(binary, entry);
}

}  // namespace tilesweep
