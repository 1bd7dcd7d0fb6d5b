// Catch2, version 2 or 3, and what most tests need.
#pragma once

#if CATCH_MAJOR >= 3
#include <catch2/catch_all.hpp>
using Catch::Approx;
inline auto mentions(const std::string& text) { return Catch::Matchers::ContainsSubstring(text); }
#else
#include <catch2/catch.hpp>
inline auto mentions(const std::string& text) { return Catch::Matchers::Contains(text); }
#endif

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>

// Remembers that the running test was skipped. The test program lists such tests when it ends.
void record_skip(const std::string& reason);

// Ends a test that cannot run here. Catch2 2 has no such thing, so tests/helpers/main.cpp tells ctest.
#define SKIP_TEST(reason) return record_skip(reason)

// A new, empty folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "tilesweep-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};
