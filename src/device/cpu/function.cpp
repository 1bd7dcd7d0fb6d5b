#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "device/cpu/cpu.h"
#include "support/process.h"

namespace tilesweep {
namespace {

// The loader returns a library that it holds for any later request with the same path, and descriptors'
// numbers recur. So the path also spells out the file's inode number, a bit in each "./" or ".//".
std::string unique_path(int descriptor, ino_t inode) {
  std::string path = "/proc/self/fd/";
  for (; inode != 0; inode /= 2) path += inode % 2 == 0 ? "./" : ".//";
  return path + std::to_string(descriptor);
}

// A shared library loaded from memory, which works where the temporary folder is mounted noexec. It keeps no
// descriptor, since the program may close them all.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const std::string& binary) {
    const Descriptor file(memfd_create("tilesweep-kernel", MFD_CLOEXEC));
    struct stat status {};
    if (file.get() < 0 || write(file.get(), binary.data(), binary.size()) != std::ssize(binary) ||
        fstat(file.get(), &status) != 0) {
      throw DeviceError("cannot hold a kernel in memory: {}", std::strerror(errno));
    }
    handle_ = dlopen(unique_path(file.get(), status.st_ino).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) throw DeviceError("cannot load a kernel: {}", dlerror());
  }
  LoadedLibrary(const LoadedLibrary&) = delete;
  LoadedLibrary& operator=(const LoadedLibrary&) = delete;
  ~LoadedLibrary() { dlclose(handle_); }

  void* symbol(const std::string& name) const { return dlsym(handle_, name.c_str()); }

 private:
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
