#include "runtime/selector.h"

#include <random>

#include "helpers/products.h"
#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {
namespace {

using nlohmann::json;

const DeviceInfo kFourCores{.id = "cpu", .name = "Some CPU", .arch = "cpu", .sm_count = 4};

const Family& plain_gemm() { return family_named(kGemmA16W16); }

Call layer_call(std::int64_t m, std::int64_t n = 512) { return dense_call({.m = m, .n = n, .k = 256}); }

// A legal config that neither a default file nor the cost model gives these shapes, marked by its TILE_M.
json marked_config(int mark) {
  return {{"kernel", "cpu"},      {"BLOCK_SIZE_M", 192}, {"BLOCK_SIZE_N", 24},
          {"BLOCK_SIZE_K", 1024}, {"TILE_M", mark},      {"TILE_N", 4}};
}

json exported_default(const Family& family, const std::string& arch) {
  json table;
  for (const Bucket& bucket : buckets_of(standard_bounds())) {
    const std::string key = bucket.high == kUnbounded ? "any" : fmt::format("M_LEQ_{}", bucket.high);
    table[key] = family.default_config(bucket.top(), arch).to_json();
  }
  return table;
}

json meta_note(int sm_count, const std::string& kernel_hash) {
  return {{"format_version", 1}, {"sm_count", sm_count}, {"kernel_hash", kernel_hash}};
}

// A tree with the default file that export writes.
class Tables {
 public:
  explicit Tables(const Family& family = plain_gemm(), const std::string& arch = "cpu")
      : stem_(fmt::format("gemm/{}-{}", arch, family.name)) {
    write("", exported_default(family, arch));
  }

  std::string file(const std::string& suffix) const { return folder_ / (stem_ + suffix + ".json"); }
  void write(const std::string& suffix, const json& table) const {
    write_file_atomically(file(suffix), table.dump(), Durability::unsynced);
  }
  const std::filesystem::path& root() const { return folder_.path(); }
  ConfigChoice select(const Call& call) const {
    return Selector(kFourCores, {root()}).select(plain_gemm(), call);
  }

 private:
  ScratchFolder folder_;
  std::string stem_;
};

TEST_CASE("a table's config is obeyed, and is tuned under any key but `any`") {
  const Tables tables;
  tables.write("-N=512-K=256", {{"_meta", meta_note(4, plain_gemm().hash("cpu"))},
                                {"M_LEQ_16", marked_config(1)},
                                {"any", marked_config(2)}});
  const ConfigChoice inside = tables.select(layer_call(16));
  CHECK(inside.config.to_json() == marked_config(1));
  CHECK(inside.file == tables.file("-N=512-K=256"));
  CHECK(inside.key == "M_LEQ_16");
  CHECK(inside.tuned);
  CHECK(inside.note.empty());
  const ConfigChoice beyond = tables.select(layer_call(17));
  CHECK(beyond.config.to_json() == marked_config(2));
  CHECK_FALSE(beyond.tuned);
}

TEST_CASE("the user's tables come first, then the shipped ones, then the cost model") {
  const Tables own;
  const Tables shipped;
  own.write("-N=512-K=256", {{"any", marked_config(1)}});
  shipped.write("-N=512-K=256", {{"any", marked_config(2)}});
  shipped.write("-N=640-K=256", {{"any", marked_config(3)}});
  const Selector selector(kFourCores, {own.root(), shipped.root()});
  CHECK(selector.select(plain_gemm(), layer_call(8, 512)).config.to_json() == marked_config(1));
  CHECK(selector.select(plain_gemm(), layer_call(8, 640)).config.to_json() == marked_config(3));
  const ConfigChoice neither = selector.select(plain_gemm(), layer_call(8, 768));
  CHECK(neither.config == plain_gemm().best_estimate(layer_call(8, 768), kFourCores));
  CHECK(neither.file.empty());
  CHECK_FALSE(neither.tuned);
}

TEST_CASE("an inner folder of a tree stands for the tree") {
  const ScratchFolder folder;
  const auto [root, layout] = GENERATE(values<std::pair<std::string, Layout>>({{"tables", Layout::flat},
                                                                               {"tables", Layout::nested},
                                                                               {"gemm", Layout::flat},
                                                                               {"gemm", Layout::nested},
                                                                               {"cpu", Layout::flat}}));
  const TableSet set{layout, "cpu", layout == Layout::nested ? "triton" : "", plain_gemm().name};
  const std::filesystem::path file = folder / root / set.file();
  write_file_atomically(file, json{{"any", marked_config(1)}}.dump());
  for (std::filesystem::path given = file.parent_path(); given != folder.path();
       given = given.parent_path()) {
    CAPTURE(given);
    CHECK(Selector(kFourCores, {given / ""}).select(plain_gemm(), layer_call(8)).config.to_json() ==
          marked_config(1));
  }
}

TEST_CASE("a range of M that export only estimated is not tuned") {
  const Tables tables;
  json meta = meta_note(4, plain_gemm().hash("cpu"));
  meta["estimated"] = {{{"from", 17}}};
  tables.write("-N=512-K=256", {{"_meta", meta}, {"M_LEQ_64", marked_config(1)}, {"any", marked_config(2)}});
  CHECK(tables.select(layer_call(16)).tuned);
  CHECK_FALSE(tables.select(layer_call(17)).tuned);
}

TEST_CASE("an exported default file yields to the cost model, but an edited one is obeyed") {
  const Tables tables;
  json edited = exported_default(plain_gemm(), "cpu");
  edited["M_LEQ_8"] = marked_config(1);
  tables.write("", edited);
  CHECK(tables.select(layer_call(5)).config.to_json() == marked_config(1));
  CHECK_FALSE(tables.select(layer_call(5)).tuned);
  for (const int m : {1, 4, 9, 8192, 100'000}) CHECK(tables.select(layer_call(m)).file.empty());
}

TEST_CASE("a broken table is an error that names the file and the key") {
  json illegal = marked_config(7);
  json misspelt = marked_config(1);
  misspelt["TILE_Q"] = 1;
  const auto [table, cause] = GENERATE_COPY(values<std::pair<json, std::string>>({
      {{{"M_LEQ_16", illegal}, {"any", marked_config(1)}}, "M_LEQ_16: TILE_M"},
      {{{"any", misspelt}}, "any: TILE_Q"},
      {{{"M_LEQ_20", marked_config(1)}, {"any", marked_config(1)}}, "M_LEQ_20"},
      {{{"M_LEQ_4", marked_config(1)}}, "any"},
      {json::array(), "object"},
  }));
  const Tables tables;
  tables.write("-N=512-K=256", table);
  CHECK_THROWS_AS(tables.select(layer_call(16)), TableError);
  CHECK_THROWS_WITH(tables.select(layer_call(16)), mentions("N=512-K=256.json") && mentions(cause));
  CHECK_NOTHROW(tables.select(layer_call(16, 640)));
}

TEST_CASE("a table from another kernel or SM count is used, but not taken for tuned") {
  const auto [meta, note] = GENERATE(values<std::pair<json, std::string>>(
      {{meta_note(4, "older"), "stale"}, {meta_note(6, plain_gemm().hash("cpu")), "tuned on 6 SMs"}}));
  const Tables tables;
  tables.write("-N=512-K=256", {{"_meta", meta}, {"M_LEQ_16", marked_config(1)}, {"any", marked_config(2)}});
  const ConfigChoice selection = tables.select(layer_call(16));
  CHECK(selection.config.to_json() == marked_config(1));
  CHECK_THAT(selection.note, mentions(note));
  CHECK_FALSE(selection.tuned);
}

TEST_CASE("a table from another model with as many SMs is used without a warning, but not taken for tuned") {
  const bool same = GENERATE(false, true);
  json meta = meta_note(4, plain_gemm().hash("cpu"));
  meta["device_model"] = same ? device_model(kFourCores) : "cpu-4core-Another CPU";
  const Tables tables;
  tables.write("-N=512-K=256", {{"_meta", meta}, {"M_LEQ_16", marked_config(1)}, {"any", marked_config(2)}});
  const ConfigChoice selection = tables.select(layer_call(16));
  CHECK(selection.config.to_json() == marked_config(1));
  CHECK(selection.note.empty());
  CHECK(selection.tuned == same);
}

TEST_CASE("a grouped table is keyed on the mean rows a group") {
  const Family& family = family_named(kGroupedGemmA16W16);
  const Tables tables(family);
  tables.write("-B=8-N=512-K=256", {{"M_LEQ_16", marked_config(1)}, {"any", marked_config(2)}});
  const Selector selector(kFourCores, {tables.root()});
  Call call = dense_call({.m = 16, .n = 512, .k = 256, .groups = 8});
  CHECK(selector.select(family, call).key == "M_LEQ_16");
  ++call.m;
  CHECK(selector.select(family, call).key == "any");
}

TEST_CASE("the steps of M cover it closely, and are their own steps") {
  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) {
    const auto m = 1 + static_cast<std::int64_t>(random() % kMaxExtent >> random() % 31);
    const std::int64_t step = next_step_of_m(m);
    REQUIRE((m <= step && step < m + std::max<std::int64_t>(8, m / 8)));
    REQUIRE(next_step_of_m(step) == step);
    REQUIRE(bucket_index(standard_bounds(), step) == bucket_index(standard_bounds(), m));
  }
}

}  // namespace
}  // namespace tilesweep
