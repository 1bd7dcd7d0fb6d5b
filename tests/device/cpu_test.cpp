#include "device/compiler.h"
#include "device/device.h"
#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {
namespace {

int call_with_int(const Function& function) {
  int value = 0;
  void* argument = &value;
  function.launch({}, &argument, nullptr);
  return value;
}

class CountingCompiler final : public Compiler {
 public:
  std::string identity() const override { return "counting"; }
  std::string compile(const Program& program) const override {
    ++compiles;
    return "binary of " + program.text;
  }

  mutable int compiles = 0;
};

CompileCache cache_in(const std::filesystem::path& folder, const std::string& identity = "counting") {
  const std::string before = environment("TILESWEEP_CACHE_DIR").value_or("");
  setenv("TILESWEEP_CACHE_DIR", folder.c_str(), 1);
  CompileCache cache(identity);
  setenv("TILESWEEP_CACHE_DIR", before.c_str(), 1);
  return cache;
}

TEST_CASE("one CPU kernel is never loaded in place of another") {
  const auto device = open_device("cpu");
  const auto compiler = open_compiler(Backend::cpu, "cpu");
  CHECK(device->info().compiler == compiler->identity());
  // The thread_local keeps a library loaded after it is closed, and the inline variable invites sharing.
  const auto load = [&](int value) {
    const std::string text = fmt::format(R"(
      inline int value = {};
      struct Pin {{ ~Pin() {{ value = 0; }} }};
      extern "C" void entry(void** arguments) {{ thread_local Pin pin; *(int*)arguments[0] = value; }})",
                                         value);
    return device->load(compiler->compile({text, "entry"}), "entry");
  };
  CHECK(call_with_int(*load(1)) == 1);
  const auto second = load(2);
  const auto third = load(3);
  CHECK(call_with_int(*second) == 2);
  CHECK(call_with_int(*third) == 3);
}

TEST_CASE("the CPU back end says what is wrong with a kernel") {
  const auto device = open_device("cpu");
  const auto compiler = open_compiler(Backend::cpu, "cpu");
  CHECK_THROWS_WITH(compiler->compile({"int x = misspelt;", "entry"}), mentions("misspelt"));
  CHECK_THROWS_AS(compiler->compile({"void f(); extern \"C\" void entry() { f(); }", "entry"}), CompileError);
  CHECK_THROWS_WITH(device->load(compiler->compile({"", "entry"}), "entry"), mentions("'entry'"));
  CHECK_THROWS_AS(device->load("not a library", "entry"), DeviceError);
  CHECK_THROWS_AS(device->allocate(std::size_t{1} << 60), DeviceError);
}

TEST_CASE("a device that does not exist is the caller's mistake") {
  for (const char* id : {"", "gpu", "cuda", "cuda:", "cuda:-1", "cuda:0x", "cuda:99999999999", "cuda:999",
                         "hip:999", "cpu:0"}) {
    CAPTURE(id);
    CHECK_THROWS_AS(open_device(id), UsageError);
  }
}

TEST_CASE("the cache compiles once for each compiler and source, and mends damage") {
  const ScratchFolder folder;
  const CountingCompiler compiler;
  const CompileCache cache = cache_in(folder.path());
  const Program program{"text", "entry"};
  CHECK_FALSE(cache.contains(cache.key(program)));
  CHECK(cache.get(program, compiler) == "binary of text");
  CHECK(cache_in(folder.path()).get(program, compiler) == "binary of text");
  CHECK(compiler.compiles == 1);
  CHECK(cache.key(program) != cache.key({"other", "entry"}));
  CHECK(cache.key(program) != cache_in(folder.path(), "newer").key(program));

  for (const std::uintmax_t size : {0, 40}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) std::filesystem::resize_file(entry, size);
    }
    CHECK_FALSE(cache.contains(cache.key(program)));
    CHECK(cache.get(program, compiler) == "binary of text");
    CHECK(cache.contains(cache.key(program)));
  }
}

TEST_CASE("a cache folder that cannot be written does not stop the work") {
  const ScratchFolder folder;
  write_file_atomically(folder / "file", "");
  CHECK(cache_in(folder / "file/cache").get({"text", "entry"}, CountingCompiler()) == "binary of text");
}

}  // namespace
}  // namespace tilesweep
