#include "runtime/fallback.h"

#include "helpers/products.h"
#include "helpers/testing.h"

namespace tilesweep {

TEST_CASE("a config that the compiler is too old for gives way to a default that compiles") {
  const Family& family = family_named(kGemmA8W8);
  const Call call = dense_call({.m = 8, .n = 4096, .k = 4096});
  const ConfigChoice tuned{.config = family.default_config(8, "sm90"), .file = "table", .tuned = true};
  REQUIRE(tuned.config.to_json()["NUM_KSPLIT"] > 1);
  const auto choose = [&](const std::function<void(const Program&)>& compile) {
    return compilable_choice(tuned, family, call, "sm90", compile);
  };
  CHECK(choose([](const Program&) {}).tuned);

  // As under NVRTC 12.0, nothing that splits K compiles.
  const std::string plain = family.default_config(256, "sm90").program(call)->text;
  const ConfigChoice fallback = choose([&](const Program& program) {
    if (program.text != plain) throw CompilerTooOld("it needs NVRTC 12.1");
  });
  CHECK(fallback.config.to_json()["NUM_KSPLIT"] == 1);
  CHECK((!fallback.tuned && fallback.file.empty()));
  CHECK_THAT(fallback.note, mentions("NVRTC 12.1"));

  CHECK_THROWS_WITH(choose([](const Program&) { throw CompilerTooOld("it needs NVRTC 12.4"); }),
                    mentions("12.4"));
  int compiles = 0;
  CHECK_THROWS_AS(choose([&](const Program&) { throw CompileError("full disk {}", ++compiles); }),
                  CompileError);
  CHECK(compiles == 1);
}

}  // namespace tilesweep
