#include "configs/validate/validate.h"

#include <fmt/format.h>

#include <random>

#include "configs/json_schema.h"
#include "configs/tree.h"
#include "configs/validate/formats.h"
#include "helpers/testing.h"
#include "support/error.h"
#include "support/files.h"

using namespace tilesweep;

namespace {

using Lines = std::vector<std::string>;

constexpr const char* kSoundTable = R"({"any": {"P": 1}})";

Validation validate_files(const std::map<std::string, std::string>& files) {
  const ScratchFolder tree;
  for (const auto& [file, text] : files) write_file_atomically(tree / file, text, Durability::unsynced);
  return validate_tables({tree.path()});
}

Validation validate_text(const std::string& text) { return validate_files({{"gemm/gfx950-F.json", text}}); }

Lines rules_broken(const Validation& validation) {
  Lines lines;
  for (const Finding& finding : validation.findings) {
    lines.push_back(fmt::format("{} {} {}:{}", finding.severity == Severity::error ? "error" : "warning",
                                finding.rule, finding.key, finding.line));
  }
  return lines;
}

}  // namespace

TEST_CASE("each fault in a table is found once, at its key and line") {
  const auto [member, expected, says] = GENERATE(table<std::string, std::string, std::string>({
      {R"("M_LEQ_2": {"P": 1})", "error dead-key M_LEQ_2:3", "M = 2 is served by M_LEQ_64"},
      {R"("M_LEQ_64": {"P": 2})", "error duplicate-key M_LEQ_64:3", "also on line 2"},
      {R"("M_LE_16": {"P": 1})", "error unknown-key M_LE_16:3", "rename it to M_LEQ_16"},
      {R"("Any": {"P": 1})", "error unknown-key Any:3", "rename it to any"},
      {R"("medium_M32": {"P": 1})", "error legacy-key medium_M32:3", "small/large"},
      {R"("M_LEQ_8": [1])", "error schema M_LEQ_8:3", "JSON array"},
      {"\"M_LEQ_8\": {\n\"P\": {}}", "error schema M_LEQ_8:4", "P is {}"},
      {R"("M_LEQ_8": {"P": 1,})", "error invalid-json M_LEQ_8:3", "trailing commas"},
      {R"("_meta": {"bounds": []})", "error bad-meta _meta:3", "bounds must be"},
      {R"("M_GEQ_16": {"P": 1}, "M_LEQ_8192": {"P": 1}, "M_GEQ_8192": {"P": 1}, "_": 0)",
       "warning shadowed-key M_GEQ_16:3", "no M at all"},
  }));
  const bool covered = member.find("GEQ") != std::string::npos;
  const Validation validation = validate_text(fmt::format("{{\r\n\"M_LEQ_64\": {{\"P\": 1}},\r\n{}{}}}",
                                                          member, covered ? "" : ",\r\n\"any\": {\"P\": 1}"));
  REQUIRE(rules_broken(validation) == Lines{expected});
  CHECK_THAT(validation.findings[0].explanation(), mentions(says));
}

TEST_CASE("every range of M without a config is named") {
  const Validation gap = validate_text(R"({"M_LEQ_16": {"P": 1}, "M_GEQ_128": {"P": 1}})");
  REQUIRE(rules_broken(gap) == Lines{"error uncovered-range any:1"});
  CHECK_THAT(gap.findings[0].message, mentions("M = 17..127"));
  CHECK_THAT(validate_text(R"({"M_LEQ_16": {"P": 1}})").findings.at(0).message, mentions("M >= 17"));
}

TEST_CASE("an unreachable any is a warning unless it is export's spare copy") {
  const auto with = [](const char* meta, int any) {
    return rules_broken(
        validate_text(fmt::format(R"({{{} "M_GEQ_1": {{"P": 1}}, "any": {{"P": {}}}}})", meta, any)));
  };
  CHECK(with("", 1) == Lines{"warning unreachable-any any:1"});
  CHECK(with(R"("_meta": {"format_version": 1},)", 2) == Lines{"warning unreachable-any any:1"});
  CHECK(with(R"("_meta": {"format_version": 1},)", 1).empty());
}

TEST_CASE("buckets are compared only with those of the same kernel") {
  CHECK(rules_broken(validate_text(R"({"M_LEQ_4": {"kernel": "a", "P": 1}, "M_LEQ_8": {"kernel": "b", "Q": 1},
                                       "any": {"kernel": "b", "_why": {}}})")) ==
        Lines{"warning missing-parameter any:2"});
}

TEST_CASE("the schema takes notes, nulls and zeros, but no bad tile size") {
  CHECK(validate_text("\xEF\xBB\xBF"
                      R"({"_note": "", "any": {"waves_per_eu": 0, "cache_modifier": null}})")
            .findings.empty());
  const char* value = GENERATE("0", "-16", "\"16\"", "16.5", "null", "true");
  CHECK(rules_broken(validate_text(fmt::format(R"({{"any": {{"BLOCK_SIZE_M": {}}}}})", value))) ==
        Lines{"error schema any:1"});
}

TEST_CASE("tables that no loader opens are found") {
  const auto [file, expected] = GENERATE(table<std::string, std::string>({
      {"gemm/gfx950-F-K=1-N=1.json", "error unopened-file :1"},
      {"gemm/gfx950-F-N128-K256.json", "error unopened-file :1"},
      {"gemm/gfx950-F.JSON", "error unopened-file :1"},
      {"gfx950-GEMM-N=1-K=1.json", "error unopened-file :1"},
      {"conv/gfx950-GEMM-A16W16.json", "error unopened-file :1"},
      {"gfx950/triton/gem/gemm_a/GEMM-A-N=1-K=1.json", "error unopened-file :1"},
      {"gfx950/triton/gemm/a_b/a_b-N=3-K=1.json", "error unopened-file :1"},
      {"gemm/gfx942-F-N=1-K=1.json", "error missing-default :1"},
      {"gemm/gluon/gfx950-F-N=1-K=1.json", "error missing-default :1"},
      {"gfx950/gluon/gemm/f/F-N=1-K=1.json", "error missing-default :1"},
      {"gemm/gfx950-A-B.json", "warning shadowed-file :1"},
      {"gemm/old/gfx950-F.json", "warning unknown-backend :1"},
  }));
  const Validation validation = validate_files({{"gemm/gfx950-F.json", kSoundTable},
                                                {"gfx950/triton/gemm/a_b/DEFAULT.json", kSoundTable},
                                                {"gfx950/triton/gemm/a_b/A-B-N=1-K=1.json", kSoundTable},
                                                {"gfx950/triton/gemm/a_b/A-B-N=2-K=1.json", kSoundTable},
                                                {file, kSoundTable}});
  REQUIRE(rules_broken(validation) == Lines{expected});
  CHECK(validation.findings[0].file.ends_with(file));
}

TEST_CASE("other JSON is skipped and counted") {
  std::map<std::string, std::string> files{{"package.json", "{ // not even JSON"},
                                           {"moe/gfx950-MOE.json", R"({"small_M": {}})"},
                                           {"conv/gfx950-CONV.json", R"({"M_LEQ_3": {}})"},
                                           {"gemm/index.json", "[]"}};
  CHECK(rules_broken(validate_files(files)) == Lines{"error no-tables :1"});
  files["gemm/gfx950-F.json"] = kSoundTable;
  CHECK(validation_text(validate_files(files)) ==
        "1 table checked, 4 other JSON files skipped: 0 errors, 0 warnings\n");
}

TEST_CASE("files that another loader reads are not held to GEMM's rules") {
  const std::string file = GENERATE("conv/gfx950-CONV-WINO-GEMM.json", "moe/gfx950-A8W4-GEMM.json",
                                    "gfx950-MHC_PRE_GEMM-C=128.json", "scan/gfx950-SCAN-GEMM.json",
                                    "gfx950/triton/norm/norm_gemm/NORM-GEMM-N=1-K=1.json");
  const ScratchFolder tree;
  write_file_atomically(tree / "gemm/gfx950-F.json", kSoundTable);
  write_file_atomically(tree / file, R"({"shapes": {}, "M_LEQ_65536": {"P": 1}})");
  for (const auto& paths : {std::vector{tree.path()}, std::vector{tree / file, tree / "gemm"}}) {
    CHECK(validation_text(validate_tables(paths)) ==
          "1 table checked, 1 other JSON file skipped: 0 errors, 0 warnings\n");
  }
}

TEST_CASE("the bundled schemas' keywords are checked") {
  const auto [schema, good, bad] = GENERATE(table<const char*, const char*, const char*>({
      {R"({"type": ["integer", "null"]})", "null", "1.5"},
      {R"({"enum": [1, "a"]})", "1", "true"},
      {R"({"minimum": 1, "maximum": 2})", "\"0\"", "3"},
      {R"({"maxLength": 1})", "\"\\u00e9\"", "\"ab\""},
      {R"({"pattern": "^a$"})", "\"a\"", "\"a\\n\""},
      {R"({"minItems": 1, "items": {"$ref": "#/definitions/a"}, "definitions": {"a": {"minimum": 1}}})",
       "[1]", "[0]"},
      {R"({"allOf": [{"required": ["a"]}, {"maxProperties": 1}]})", R"({"a": 1})", R"({"b": 1})"},
      {R"({"dependencies": {"a": ["b"]}})", R"({"b": 1})", R"({"a": 1})"},
      {R"({"patternProperties": {"^_": {}}, "additionalProperties": false})", R"({"_a": 1})", R"({"a_": 1})"},
  }));
  const auto violations = [rules = nlohmann::json::parse(schema)](const char* value) {
    return schema_violations(rules, nlohmann::json::parse(value)).size();
  };
  CAPTURE(schema);
  CHECK(violations(good) == 0);
  CHECK(violations(bad) == 1);
  CHECK_THROWS_WITH(schema_violations({{"oneOf", 0}}, 0), mentions("oneOf"));
}

TEST_CASE("a loop of links is searched once") {
  const ScratchFolder tree;
  write_file_atomically(tree / "gemm/gfx950-F.json", kSoundTable);
  std::filesystem::create_directory_symlink("..", tree / "gemm/up");
  CHECK(validate_tables({tree.path(), tree / "gemm/gfx950-F.json"}).tables == 1);
  CHECK_THROWS_AS(validate_tables({tree / "absent"}), UsageError);
}

TEST_CASE("a table's text stays text in every format") {
  const Validation validation{
      {{"a,b:\n\xff.json", 3, "x\n::error::100%", Severity::error, "rule", "why", "how"}}};
  CHECK_THAT(
      validation_annotations(validation),
      mentions("::error file=a%2Cb%3A%0A\xff.json,line=3,title=rule::x\\x0a::error::100%25: why; how\n"));
  CHECK(std::ranges::count(validation_text(validation), '\n') == 2);
  CHECK(nlohmann::json::parse(validation_json(validation))["findings"][0]["key"] == "x\n::error::100%");
}

TEST_CASE("a mutated table that passes the validator also passes the schema and serves every M") {
  const std::string sound =
      R"({"_meta": {"format_version": 1, "bounds": [4, 16], "estimated": [{"from": 1, "to": 4}]},
    "M_LEQ_4": {"BLOCK_SIZE_M": 16}, "M_GEQ_16": {"BLOCK_SIZE_M": 32}, "any": {"BLOCK_SIZE_M": 64}})";
  const std::string alphabet = "{}[]\",:_-.e01469 \n\\\xff";
  const ScratchFolder tree;
  std::mt19937 random(7);
  int passed = 0;
  for (int round = 0; round < 600; ++round) {
    std::string text = sound;
    for (auto edits = 1 + random() % 2; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 3, random() % 2, alphabet[random() % alphabet.size()]);
    }
    CAPTURE(text);
    write_file_atomically(tree / "gemm/gfx950-F.json", text, Durability::unsynced);
    const Validation validation = validate_tables({tree.path()});
    REQUIRE(nlohmann::json::accept(validation_json(validation)));
    if (validation.count(Severity::error) > 0) continue;
    ++passed;
    REQUIRE(schema_violations(bundled_schema("table.schema.json"), nlohmann::json::parse(text)).empty());
    const ConfigTree configs(tree.path());
    for (int m = 1; m < 20; ++m) REQUIRE(configs.lookup({.arch = "gfx950", .family = "F", .m = m}));
  }
  CHECK((passed > 50 && passed < 500));
}
