#include "families/tunable/tunable.h"

#include "families/manifest/manifest.h"
#include "families/workload.h"
#include "helpers/testing.h"

namespace tilesweep {
namespace {

UserKernel tunable_with(const char* members, const std::vector<std::string>& settings = {}) {
  nlohmann::json description{
      {"family", "MINE"}, {"source_hash", "1"}, {"has_default", false}, {"fields", nullptr}};
  description.update(nlohmann::json::parse(members));
  return read_tunable("mine.py", description, settings);
}

std::string tunable_error(const char* members, const std::vector<std::string>& settings = {}) {
  try {
    resolve_workload({.shape = {"4x8x16"}, .set = settings}, tunable_with(members, settings));
  } catch (const UsageError& error) {
    return error.what();
  }
  return {};
}

std::size_t count_candidates(const UserKernel& kernel, const char* key, const DeviceInfo& device) {
  return kernel.family.candidates(kernel.family.call_for({"MINE", 4, ProblemKey::parse(key)}), device).size();
}

TEST_CASE("a Tunable's shared memory is pruned against the device's limit") {
  const UserKernel kernel = tunable_with(R"json({"params": {"B": [16, 32, 64]}, "fields": {"quant": "none"},
    "shared_memory": "B * K * (quant == 'fp8' ? 1 : 2)"})json");
  CHECK(count_candidates(kernel, "N=8 K=16 quant=none", {.shared_bytes = 1024}) == 2);
  CHECK(count_candidates(kernel, "N=8 K=16 quant=fp8", {.shared_bytes = 1024}) == 3);
  CHECK(count_candidates(kernel, "N=8 K=16 quant=none", {}) == 3);
}

TEST_CASE("a Tunable's clusters follow one convention") {
  for (const char* members :
       {R"({"params": {"num_ctas": [1, 2]}})", R"({"params": {"ctas_per_cga": [null, [2, 1, 1]]}})"}) {
    CHECK(count_candidates(tunable_with(members), "N=8 K=8", {.arch = "sm90"}) == 2);
    CHECK(count_candidates(tunable_with(members), "N=8 K=8", {.arch = "sm80"}) == 1);
  }
  CHECK(tunable_error(R"({"params": {"num_ctas": [1], "ctas_per_cga": [null]}})").ends_with("not both"));
  CHECK(
      tunable_error(R"({"params": {"num_ctas": [16]}})").starts_with("mine.py: params.num_ctas: a cluster"));
  CHECK(tunable_error(R"({"params": {"ctas_per_cga": [2]}})").ends_with("such as (2, 1, 1)"));
}

TEST_CASE("only a Tunable that has a default takes values from outside its space") {
  const auto takes = [](const char* members, const char* config) {
    const UserKernel kernel = tunable_with(members);
    const auto parsed = kernel.family.parse(nlohmann::json::parse(config), "sm90");
    return std::holds_alternative<Config>(parsed) && std::get<Config>(parsed).text() == config;
  };
  const char* const open = R"({"params": {"a": [2], "b": [false], "c": [".cg"]}, "has_default": true})";
  CHECK(takes(open, R"({"a":7,"b":true,"c":".ca"})"));
  CHECK(takes(open, R"({"a":-1,"b":false,"c":null})"));
  CHECK_FALSE(takes(open, R"({"a":"7","b":false,"c":".cg"})"));
  CHECK_FALSE(takes(open, R"({"a":2,"b":1,"c":".cg"})"));
  CHECK_FALSE(takes(R"({"params": {"a": [2]}})", R"({"a":7})"));
}

TEST_CASE("a Tunable's fields are checked") {
  const char* const members = R"({"params": {"B": [1]}, "fields": {"E": null, "block": 0, "q": ["a", "b"]}})";
  CHECK(tunable_error(members, {"E=8"}).empty());
  CHECK(tunable_error(members).ends_with("it needs --set E=VALUE"));
  CHECK(tunable_error(members, {"E=8", "block=x"}).ends_with("must be a whole number"));
  CHECK(tunable_error(members, {"E=8", "q=c"}).ends_with("must be a or b"));
  CHECK(tunable_error(members, {"E=8", "F=1"}).starts_with("--set: MINE has no field"));
  CHECK(tunable_error(R"({"params": {"B": [1]}})", {"m=1"}).ends_with("m comes from the shape"));
  CHECK(
      tunable_error(R"({"params": {"B": [1]}, "constraints": ["E"]})").ends_with("a field or one of params"));
  CHECK(tunable_error(R"({"params": {"B": [0.5]}, "constraints": ["B"]})").ends_with("not whole numbers"));
}

TEST_CASE("a Tunable's constraints on fields and words survive the database") {
  const UserKernel kernel = tunable_with(
      R"({"params": {"B": [4, 8], "c": ["", null]}, "constraints": ["B <= E || c == None"]})", {"E=4"});
  const auto stored = parse_constraints(kernel.constraints->text());
  const auto allows = [&](const char* key, const nlohmann::json& c) {
    return stored->allows({{"B", 8}, {"c", c}}, {"MINE", 0, ProblemKey::parse(key)}, {});
  };
  CHECK_FALSE(allows("N=8 K=8 E=4", ""));
  CHECK(allows("N=8 K=8 E=8", ""));
  CHECK(allows("N=8 K=8 E=4", nullptr));
}

}  // namespace
}  // namespace tilesweep
