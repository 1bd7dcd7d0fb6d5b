#include "families/quant/quant.h"
#include "families/work.h"
#include "families/workload.h"
#include "helpers/products.h"
#include "helpers/testing.h"

namespace tilesweep {
namespace {

std::string key_of(WorkloadRequest request) {
  if (request.shape.empty()) request.shape = {"4x8x256"};
  return resolve_workload(request).problems.at(0).key.text();
}

TEST_CASE("each family's problems come back from their calls") {
  for (const Family& family : bundled_families()) {
    for (const Problem& problem :
         resolve_workload({.family = family.name, .dtype = "fp16", .suite = true}).problems)
      REQUIRE(family.problem_for(family.call_for(problem)) == problem);
  }
}

TEST_CASE("a family's own fields reach its calls, a word as its position") {
  const KeyFields fields(
      {{kFieldK}, {"E"}, KeyField::option("act", {"silu", "gelu"}), KeyField::option("block", {"0", "128"})});
  const std::vector<ProblemKey::Field> given{{"block", "128"}, {"K", "64"}, {"E", "32"}, {"act", "GELU"}};
  const ProblemKey key = fields.make_key(given);
  CHECK(key == ProblemKey::parse("K=64 E=32 act=gelu block=128"));
  Call call;
  fields.write_to(key, call);
  CHECK(call == Call{.k = 64, .own_fields = {32, 1, 128}});
  CHECK(fields.read_from(call) == key);
  CHECK(fields.read_from({.k = 64, .own_fields = {32}}) == ProblemKey::parse("K=64 E=32"));
  CHECK_THROWS_WITH(fields.make_key(std::span(given).first(2)), mentions("needs --set E=VALUE"));
}

TEST_CASE("a quantisation keeps its group size under that name") {
  const auto quantize = [](const char* shape, std::vector<std::string> set = {}) {
    return key_of({.family = "QUANT_ROWWISE", .shape = {shape}, .set = std::move(set)});
  };
  CHECK(quantize("4x128x256") == "K=256 dtype=bf16 group_size=128");
  CHECK(quantize("4x256", {"group_size=128"}) == quantize("4x128x256"));
  CHECK(quantize("4x256", {"group_size=0"}) == "K=256 dtype=bf16");
  CHECK_THROWS_WITH(quantize("4x1x256", {"group_size=128"}), mentions("contradicts --set group_size=128"));
  CHECK_THROWS_WITH(quantize("4x256", {"group_size=64"}),
                    mentions("group_size is '64', but must be 0 or 128"));
  const Call call = quant_rowwise_family().call_for({"", 4, ProblemKey::parse(quantize("4x128x256"))});
  CHECK(call == Call{.m = 4, .k = 256, .lda = 256, .ldd = 256, .group_size = 128});
}

TEST_CASE("a field may be set by name or by its own option") {
  const std::string grouped(kGroupedGemmA16W16);
  CHECK(key_of({.set = {"bias=True", " dtype = fp16"}}) == key_of({.dtype = "half", .bias = true}));
  CHECK(key_of({.family = grouped, .set = {"groups=4"}}) == key_of({.family = grouped, .groups = "4"}));
  CHECK(key_of({.set = {"bias=false"}}) == "N=8 K=256 dtype=bf16");
  CHECK_THROWS_WITH(key_of({.dtype = "bf16", .set = {"dtype=fp16"}}), mentions("contradict each other"));
  CHECK_THROWS_WITH(key_of({.set = {"E=8"}}), mentions("GEMM-A16W16 has no field 'E'; it has dtype, bias"));
  CHECK_THROWS_WITH(key_of({.set = {"N=8"}}), mentions("N comes from the shape"));
  CHECK_THROWS_WITH(key_of({.set = {"bias"}}), mentions("NAME=VALUE"));
  CHECK_THROWS_WITH(key_of({.set = {"bias=true", "bias=false"}}), mentions("given twice"));
  CHECK_THROWS_WITH(key_of({.family = grouped, .set = {"groups=0"}}),
                    mentions("must be a whole number from 1"));
}

TEST_CASE("the work of a problem follows from its operands") {
  const auto work = [](std::string_view family, std::string_view key) {
    const Work found = work_of({std::string(family), 2, ProblemKey::parse(key)});
    return std::tuple(found.bytes, found.flops, found.input_bits);
  };
  CHECK(work(kGemmA16W16, "N=3 K=5 bias=true") == std::tuple(2 * (10 + 15 + 6), 60, 16));
  CHECK(work(kGroupedGemmA8W8Blockscale, "N=3 K=5 groups=4") == std::tuple(40 + 60 + 2 * 24, 240, 8));
  CHECK(work(kQuantRowwise, "K=5 dtype=fp32 group_size=128") == std::tuple(50, 0, 16));
  CHECK(work("A-MANIFESTS", "N=3 K=5 dtype=fp32") == std::tuple(4 * (10 + 15 + 6), 60, 32));
  CHECK(work("UNKNOWN", "N=3 K=5 E=8") == std::tuple(0, 0, 16));
}

}  // namespace
}  // namespace tilesweep
