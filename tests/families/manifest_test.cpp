#include "families/manifest/manifest.h"

#include <numeric>
#include <random>

#include "families/manifest/expression.h"
#include "helpers/gpu.h"
#include "helpers/products.h"
#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {
namespace {

// A manifest and its source in a folder of their own.
class ManifestFolder {
 public:
  ManifestFolder() { write("mine.cpp", "// no code\n"); }

  void write(const std::string& name, std::string_view text) const {
    write_file_atomically(folder_ / name, text, Durability::unsynced);
  }

  // `changes` is a JSON merge patch.
  Family load(const std::string& changes = "{}") const {
    auto root = nlohmann::json::parse(R"({"family": "GEMM-MINE", "op": "gemm", "dtype": "fp32",
        "source": "mine.cpp", "entry": "mine", "params": {"TILE": [16, 32], "UNROLL": [1, 2, 4]}})");
    root.merge_patch(nlohmann::json::parse(changes));
    return load_text(root.dump());
  }

  Family load_text(const std::string& text) const {
    write("mine.json", text);
    return load_manifest(folder_ / "mine.json").family;
  }

 private:
  ScratchFolder folder_;
};

Call manifest_call(std::int64_t m, std::int64_t n, std::int64_t k) {
  return dense_call({.dtype = DType::fp32, .m = m, .n = n, .k = k});
}

std::int64_t evaluate(const std::string& text, int x = 0, int y = 0) {
  return manifest::Expression("field", text, {{"X", {}}, {"Y", {}}})({x, y}, manifest_call(100, 200, 300));
}

std::vector<float> run_on_cpu(const Config& config, const Call& call, const std::vector<float>& input) {
  const auto device = open_device("cpu");
  const Program program = *config.program(call);
  const std::string binary = open_compiler(Backend::cpu, "cpu")->compile(program);
  std::vector<float> d(call.m * call.n);
  config.kernel()
      .plan(config.values, call, *device, device->load(binary, program.entry))
      ->launch({.a = input.data(), .w = input.data(), .d = d.data()}, nullptr);
  return d;
}

struct GeometryRecorder final : Function {
  void launch(const Geometry& geometry, void**, Stream, Overlap) const override { seen = geometry; }
  int resident_clusters(const Geometry&) const override { return 1; }
  mutable Geometry seen;
};

Geometry launched_geometry(const Family& family, const Call& call) {
  const auto recorder = std::make_shared<GeometryRecorder>();
  Config{family.spaces[0].get()}
      .kernel()
      .plan({32, 2}, call, *open_device("cpu"), recorder)
      ->launch({}, nullptr);
  return recorder->seen;
}

TEST_CASE("expressions agree with C") {
  std::mt19937 random(3);
  for (int i = 0; i < 50; ++i) {
    const int x = static_cast<int>(random() % 2000) - 1000;
    const int y = static_cast<int>(random() % 9) + 1;
    CAPTURE(x, y);
    CHECK(evaluate("X / Y * Y - -X % Y - 3", x, y) == x / y * y - -x % y - 3);
    CHECK(evaluate("X>0&&Y!=2||!(X%2)", x, y) == ((x > 0 && y != 2) || x % 2 == 0 ? 1 : 0));
    CHECK(evaluate("X <= Y ? 1 << Y + 1 : (X >> 1 & 6 | 1)", x, y) ==
          (x <= y ? 1 << (y + 1) : ((x >> 1 & 6) | 1)));
    CHECK(evaluate("cdiv(M, Y) + min(n, max(X, K // 2))", x, y) ==
          (99 + y) / y + std::min(200, std::max(x, 150)));
  }
  CHECK(evaluate("X == 0 || 8 % X == 0") == 1);
  CHECK(evaluate("X ? 8 / X : Y ? 1 : 1e3 + cdiv(-7, 2) + cdiv(-8, 2)") == 993);
  CHECK(evaluate("(1 << 52) - 1 + (1 << 52)") == (std::int64_t{1} << 53) - 1);
  CHECK(evaluate(std::string(999, '!') + "X") == 1);
  CHECK_THROWS_WITH(evaluate(std::string(100'000, '(')), mentions("limit"));
  CHECK(evaluate("X\t*\nX", 1 << 20) == std::int64_t{1} << 40);
  for (const char* text : {"8 / X > 1", "1.5", "1 << 60", "(1 << 52) * (1 << 52)", "1 << -1", "min(1)",
                           "X ? 1", "X = 1", "X, Y", "Z", "sin(X)", "X +", " ", "\"text\""}) {
    CAPTURE(text);
    CHECK_THROWS_AS(evaluate(text), UsageError);
  }
}

TEST_CASE("constraints on parameters make configs illegal, and those on the shape prune them") {
  const Family family = ManifestFolder().load(R"({"constraints": ["TILE * UNROLL <= 64", "K % TILE == 0"]})");
  CHECK(family.candidates(manifest_call(1, 1, 64), {.arch = "cpu"}).size() == 5);
  CHECK(family.candidates(manifest_call(1, 1, 48), {.arch = "cpu"}).size() == 3);
  CHECK_THROWS_WITH(family.candidates(manifest_call(1, 1, 7), {.arch = "cpu"}), mentions("K % TILE"));
  CHECK(std::get<Config>(family.parse({{"TILE", 32}, {"UNROLL", 2}}, "cpu")).values == Values{32, 2});
  CHECK_FALSE(std::holds_alternative<Config>(family.parse({{"TILE", 32}, {"UNROLL", 4}}, "cpu")));
  CHECK_THROWS_AS(family.spaces_for("sm90"), UsageError);
}

TEST_CASE("a bad manifest is refused with the field at fault") {
  const ManifestFolder folder;
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"entry": null})", "entry"},
      {R"({"entry": "a b"})", "entry"},
      {R"({"dtype": "fp64"})", "bf16, fp16 or fp32"},
      {R"({"constraint": []})", "constraint"},
      {R"({"family": "../up"})", "family"},
      {R"({"family": "gemm_a16w16"})", "bundled family GEMM-A16W16"},
      {R"({"source": "absent.cpp"})", "source: cannot read"},
      {R"({"params": {"TILE": []}})", "params.TILE"},
      {R"({"params": {"TILE": ["16"]}})", "params.TILE.0"},
      {R"({"params": {"TILE": [4294967296]}})", "params.TILE.0"},
      {R"({"params": {"TILE": [8, 8]}})", "twice"},
      {R"({"params": {"K": [8]}})", "params.K"},
      {R"({"params": {"A B": [8]}})", "A B"},
      {R"({"constraints": ["TILE > 0", "TYLE > 0"]})", "constraints.1: \"TYLE > 0\" names TYLE"},
      {R"({"constraints": ["TILE > 99"]})", "leaves no config"},
      {R"({"grid": [1, 1, 1]})", "block"},
      {R"({"grid": [1, 1], "block": [1, 1, 1]})", "three"},
      {R"({"grid": [1, 1, 1], "block": [1, 1, 1], "num_ctas": 1, "ctas_per_cga": [1, 1, 1]})", "not both"}};
  for (const auto& [changes, message] : cases) {
    CAPTURE(changes);
    CHECK_THROWS_WITH(folder.load(changes), mentions("mine.json") && mentions(message));
  }
  std::vector<int> many(400);
  std::iota(many.begin(), many.end(), 0);
  CHECK_THROWS_WITH(folder.load(nlohmann::json{{"params", {{"TILE", many}, {"UNROLL", many}}}}.dump()),
                    mentions("combinations"));
  CHECK_THROWS_WITH(folder.load_text(std::string(100000, '[')), mentions("nest"));
  CHECK_THROWS_AS(folder.load_text("[]"), UsageError);
}

TEST_CASE("local includes are compiled in and count in the hash") {
  const ManifestFolder folder;
  folder.write("mine.cpp",
               "\xEF\xBB\xBF#if TILE == 99\r\n#include \"parts/value.h\"\r\n#endif\r\n"
               R"(
      #  include "parts/value.h"  /* a comment that goes on
      #include "broken.h"
      */
      #include "parts/value.h"
      #include "tilesweep/element.h"
      namespace theirs {
      extern "C" void mine(const float*, const float*, float* d, long long, long long, long long k) {
        *d = tilesweep::to_float(kValue * TILE + k);
      }})");
  folder.write("broken.h", "/* */ not code");
  folder.write("parts/value.h", "#pragma once\n#include \"base.h\"\nconstexpr float kValue = BASE;");
  folder.write("parts/base.h", "#include \"value.h\"\n#define BASE 2");
  const Family family = folder.load();
  CHECK(run_on_cpu({family.spaces[0].get(), {32, 1}}, manifest_call(1, 1, 5), {})[0] == 69);

  CHECK(folder.load(R"({"params": {"TILE": [8]}})").hash("cpu") == family.hash("cpu"));
  folder.write("parts/base.h", "#define BASE 3\nmistake");
  const Family changed = folder.load();
  CHECK(changed.hash("cpu") != family.hash("cpu"));
  CHECK_THROWS_WITH(run_on_cpu(changed.default_config(1, "cpu"), manifest_call(1, 1, 5), {}),
                    mentions("base.h:2"));
}

TEST_CASE("an edit to an included file misses the compile cache, and spares a manifest that is loaded") {
  const ManifestFolder folder;
  folder.write("mine.cpp", R"(#include "parts/value.h"
      #include "cstdlib"
      extern "C" void mine(const float*, const float*, float* d, long long, long long, long long) {
        *d = std::abs(VALUE);
      })");
  folder.write("parts/value.h", "#include \"../value.h\"");
  folder.write("value.h", "#define VALUE -1");
  const Family before = folder.load();
  folder.write("value.h", "#define VALUE -2");
  const Family after = folder.load();

  const Call call = manifest_call(1, 1, 1);
  const CompileCache cache("any compiler");
  CHECK(cache.key(*before.default_config(1, "cpu").program(call)) !=
        cache.key(*after.default_config(1, "cpu").program(call)));
  CHECK(run_on_cpu(before.default_config(1, "cpu"), call, {})[0] == 1);
  CHECK(run_on_cpu(after.default_config(1, "cpu"), call, {})[0] == 2);
}

TEST_CASE("includes are read once each, up to the limits of depth and size") {
  const ManifestFolder folder;
  // Copying each file in wherever it is included would take 2^63 copies.
  for (int i = 1; i < 63; ++i)
    folder.write(fmt::format("{}.h", i),
                 fmt::format("#pragma once\n#include \"{0}.h\"\n#include \"{0}.h\"", i + 1));
  folder.write("63.h", "#pragma once\nconstexpr float kDeepest = 63;");
  folder.write("mine.cpp", R"(#include "1.h"
      extern "C" void mine(const float*, const float*, float* d, long long, long long, long long) {
        *d = kDeepest;
      })");
  CHECK(run_on_cpu(folder.load().default_config(1, "cpu"), manifest_call(1, 1, 1), {})[0] == 63);

  folder.write("63.h", "#include \"64.h\"");
  folder.write("64.h", "");
  CHECK_THROWS_WITH(folder.load(), mentions("more than 64 deep"));

  folder.write("mine.cpp", "#include \"1.h\"\n#include \"2.h\"");
  for (const char* name : {"1.h", "2.h"}) folder.write(name, std::string(9 << 20, ' '));
  CHECK_THROWS_WITH(folder.load(), mentions("with its includes it is over"));
}

TEST_CASE("a GPU manifest launches in either cluster convention") {
  const ManifestFolder folder;
  const std::string launch = R"json({"grid": ["cdiv(M, TILE)", "n", 1], "block": ["TILE * 4", 1, 1], )json";
  const Family programs = folder.load(launch + R"("num_ctas": "UNROLL", "shared_bytes": "8 * TILE"})");
  const Geometry multiplied = launched_geometry(programs, manifest_call(65, 7, 1));
  CHECK(multiplied.grid == Dim3{6, 7, 1});
  CHECK(multiplied.block == Dim3{128, 1, 1});
  CHECK(multiplied.cluster == Dim3{2, 1, 1});
  CHECK(multiplied.shared_bytes == 256);

  const Family ctas = folder.load(launch + R"("ctas_per_cga": ["UNROLL", 1, 1]})");
  CHECK(launched_geometry(ctas, manifest_call(64, 7, 1)).grid == Dim3{2, 7, 1});
  CHECK_THROWS_AS(launched_geometry(ctas, manifest_call(65, 7, 1)), DeviceError);
  CHECK_THROWS_AS(launched_geometry(ctas, manifest_call(64, 70000, 1)), DeviceError);
  CHECK(ctas.hash("gfx942") != programs.hash("gfx942"));
  CHECK_THROWS_AS(ctas.spaces_for("cpu"), UsageError);
}

// KERNEL is `__global__` on a GPU, where NOEXCEPT is nothing. SIZES is the last three parameters.
void check_signatures(Backend backend, std::string_view arch) {
  const bool gpu = backend != Backend::cpu;
  const std::unique_ptr<Compiler> compiler = gpu_compiler(backend, arch);
  if (!compiler) SKIP_TEST("its compiler is not installed");
  const auto log_of = [&](const std::string& source) -> std::string {
    const ManifestFolder folder;
    folder.write("mine.cpp", fmt::format("#define {}\n#define SIZES long long, long long, long long\n{}",
                                         gpu ? "KERNEL __global__\n#define NOEXCEPT"
                                             : "KERNEL\n#define NOEXCEPT noexcept",
                                         source));
    const Family family = folder.load(gpu ? R"({"grid": [1, 1, 1], "block": [32, 1, 1]})" : "{}");
    try {
      compiler->compile(*family.default_config(1, arch).program(manifest_call(1, 1, 1)));
    } catch (const CompileError& error) {
      return error.what();
    }
    return {};
  };
  for (const char* right : {
           R"(struct Four { float x[4]; };
              extern "C" KERNEL void mine(const Four* __restrict__ a, void* const w, volatile char* d,
                                          const int m, unsigned long n, long long k) NOEXCEPT {})",
           R"(namespace mine { namespace a::b { /* } */ extern "C" {
              KERNEL void mine(float*, float*, float*, SIZES) {} }}})",
           R"(namespace inner { template <int> KERNEL void mine(int) {} }
              extern "C" KERNEL void mine(float*, float*, float*, SIZES) {}
              KERNEL void mine(int) {})",
           R"(#define OPEN namespace hidden {
              OPEN extern "C" KERNEL void mine(float*, float*, float*, SIZES) {} })",
       }) {
    INFO(right);
    CHECK(log_of(right) == "");
  }
  for (const char* wrong : {
           R"(extern "C" KERNEL void mine(void** arguments) {})",
           R"(extern "C" KERNEL void mine(SIZES, float*, float*, float*) {})",
           R"(extern "C" KERNEL void mine(float*, float*, float*, float* bias, SIZES) {})",
           R"(extern "C" KERNEL void mine(float*, float*, float*, long long*, long long*, long long*) {})",
           R"(namespace a { inline namespace b {
              extern "C" KERNEL void mine(float*, float*, float*, double, double, double) {} }})",
       }) {
    INFO(wrong);
    CHECK(log_of(wrong).find("the entry mine has the wrong signature") != std::string::npos);
  }
}

TEST_CASE("a CPU entry with another signature does not compile") { check_signatures(Backend::cpu, "cpu"); }
TEST_CASE("a CUDA entry with another signature does not compile") { check_signatures(Backend::cuda, "sm90"); }
TEST_CASE("a HIP entry with another signature does not compile") { check_signatures(Backend::hip, "gfx942"); }

TEST_CASE("the CPU example multiplies") {
  const Family family = load_manifest(TILESWEEP_SOURCE_DIR "/examples/cpu/manifest.json").family;
  const Call call = manifest_call(7, 70, 45);
  std::vector<float> input(call.n * call.k);
  std::ranges::generate(input,
                        [random = std::mt19937(4)]() mutable { return static_cast<float>(random() % 5); });
  std::vector<float> expected;
  for (std::int64_t i = 0; i < call.m * call.n; ++i) {
    const float* a = &input[i / call.n * call.k];
    expected.push_back(std::inner_product(a, a + call.k, &input[i % call.n * call.k], 0.0F));
  }
  CHECK(run_on_cpu(family.candidates(call, {.arch = "cpu"}).back(), call, input) == expected);
}

TEST_CASE("NVRTC compiles the GPU example, and a source with local includes") {
  std::unique_ptr<Compiler> nvrtc;
  try {
    nvrtc = open_compiler(Backend::cuda, "sm90");
  } catch (const Error& error) {
    SKIP_TEST(error.what());
  }
  const Family family = load_manifest(TILESWEEP_SOURCE_DIR "/examples/gpu/manifest.json").family;
  const Config config = family.default_config(1, "sm90");
  CHECK(nvrtc->compile(*config.program({})).starts_with("\177ELF"));

  const ManifestFolder folder;
  const auto compile = [&] {
    const Family mine = folder.load(R"({"grid": [1, 1, 1], "block": [1, 1, 1]})");
    return nvrtc->compile(*mine.default_config(1, "sm90").program({}));
  };
  folder.write("mine.cpp", R"(#include "parts/value.h"
      #include "parts/../parts/value.h"
      #include "tilesweep/element.h"
      extern "C" __global__ void mine(float*, float*, float* d, int, int, int) { *d = tilesweep::to_float(kValue); })");
  folder.write("parts/value.h", "#pragma once\n#include \"base.h\"\nconstexpr float kValue = BASE;");
  folder.write("parts/base.h", "#include \"value.h\"\n#include \"tilesweep/element.h\"\n#define BASE 2");
  CHECK_NOTHROW(compile());
  folder.write("parts/base.h", "#define BASE 3\nmistake");
  CHECK_THROWS_WITH(compile(), mentions("base.h(2)"));
}

}  // namespace
}  // namespace tilesweep
