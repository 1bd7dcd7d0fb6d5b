// Families with several kernels, the vendor's among them, and the bounds of their files.
#include "export/rig.h"

namespace tilesweep {
namespace {

// A rig for GEMM-A16W16, with one config of each of its kernels.
struct BundledRig : ExportRig {
  const Family& family = use_bundled_family(*this);
  std::string vendor = family.vendor_default("sm90")->text();
  std::string hopper = family.default_config(16, "sm90").text();
  std::string other_hopper = family.default_config(4096, "sm90").text();
  std::string portable = config_of("portable");

  std::string config_of(std::string_view name) const {
    const std::vector<const SearchSpace*> kernels = family.spaces_for("sm90");
    const SearchSpace* kernel = *std::ranges::find(kernels, name, &SearchSpace::name);
    return Config{kernel, kernel->default_values(16, "sm90")}.text();
  }
  std::string config_at(std::int64_t m) const { return at(m).config().dump(); }
  // Results that follow are from before this kernel changed.
  void predate(const std::string& kernel) {
    provenance.kernel_hash.insert(provenance.kernel_hash.find(kernel + ':') + kernel.size() + 1, "old");
  }
  void finish_bucket(std::int64_t low, std::int64_t high) {
    database().record(provenance, with_m(problem, high), StoredBucket{low, high, true});
  }
};

bool is_bound(const ExportRig& rig, std::int64_t m) {
  return std::ranges::count(rig.at(1).table->bounds(), m) > 0;
}

}  // namespace

TEST_CASE("when one kernel changes, the others' winners are still exported") {
  BundledRig rig;
  rig.predate("portable");
  rig.tune_texts(16, {{rig.hopper, 1}, {rig.portable, 2}});
  rig.tune_texts(64, {{rig.hopper, 2}, {rig.portable, 1}});
  CHECK_THAT(rig.run().warnings.at(0), mentions("1 stale problem(s), such as 64x256x512"));
  CHECK((rig.config_at(16) == rig.hopper && !rig.at(16).estimated));
  CHECK((rig.config_at(64) != rig.portable && rig.at(64).estimated));
  CHECK(rig.at(16).meta().kernel_hash == rig.family.hash("sm90"));
  CHECK(rig.findings().empty());
}

TEST_CASE("of an older file's buckets, only those of the changed kernel become estimates") {
  BundledRig rig;
  rig.tune_texts(16, {{rig.hopper, 1}});
  rig.tune_texts(64, {{rig.portable, 1}});
  rig.run();
  const std::string file = rig.at(16).file;
  std::string text = rig.text(file);
  rig.put(file, text.insert(text.find("portable:") + 9, "old"));
  rig.forget();
  rig.tune_texts(1, {{rig.hopper, 1}});
  rig.run();
  CHECK_FALSE(rig.at(16).estimated);
  CHECK(rig.at(64).estimated);
}

TEST_CASE("an export with --bundled-only writes no config that needs the vendor's library") {
  BundledRig rig;
  rig.tune_texts(16, {{rig.vendor, 1}, {rig.hopper, 2}, {rig.other_hopper, 3}});
  rig.run();
  REQUIRE(rig.config_at(16) == rig.vendor);
  if (GENERATE(true, false)) std::filesystem::remove_all(rig.root());
  rig.run({.bundled_only = true});
  CHECK((rig.config_at(16) == rig.hopper && !rig.at(16).estimated));
  CHECK_THAT(rig.text(rig.at(16).file), !mentions("\"cublaslt\""));
}

TEST_CASE(
    "an export with --bundled-only also drops the vendor's configs that a tree has, and leaves them out of "
    "defaults") {
  BundledRig rig;
  const std::string arch = rig.provenance.device.arch = GENERATE("sm90", "sm80");
  rig.provenance.kernel_hash = rig.family.hash(arch);
  const SearchSpace* portable = rig.family.spaces_for(arch).back();
  const std::string ours = Config{portable, portable->default_values(16, arch)}.text();
  rig.tune_texts(16, {{rig.vendor, 1}, {ours, 2}});
  rig.run();
  rig.forget();
  rig.tune_texts(64, {{ours, 1}});
  rig.run({.bundled_only = true});
  for (const auto& entry : std::filesystem::directory_iterator(rig.root() / "gemm"))
    CHECK(read_file(entry, kMaxTableBytes).find("\"cublaslt\"") == std::string::npos);
}

TEST_CASE("a bucket never loses to the vendor's default at any of its points") {
  BundledRig rig;
  const Bounds bounds{16, 32};
  rig.tune_texts(32, {{rig.hopper, 10}, {rig.vendor, 20}});
  SECTION("level within the noise") {
    rig.tune_texts(17, {{rig.hopper, GENERATE(10.1, 10.25)}, {rig.vendor, 10}});
    rig.run({.bounds = bounds});
    CHECK(rig.config_at(20) == rig.hopper);
  }
  SECTION("slower in turn") {
    rig.tune_texts(17, {{rig.hopper, 11}, {rig.vendor, 10}});
    rig.run({.bounds = bounds});
    CHECK(rig.config_at(20) == rig.vendor);
  }
  SECTION("so much slower that it was only screened") {
    rig.tune_texts(17, {{rig.vendor, 10}}, {{rig.hopper, 12}});
    rig.run({.bounds = bounds});
    CHECK(rig.config_at(20) == rig.vendor);
  }
  SECTION("unless that default cannot serve the bucket") {
    rig.tune_texts(17, {{rig.hopper, 11}, {rig.vendor, 10}});
    rig.tune_texts(20, {{rig.hopper, 11}, {rig.vendor, GENERATE(kWrong, kTimedOut)}});
    rig.run({.bounds = bounds});
    CHECK((rig.config_at(20) == rig.hopper && !rig.at(20).estimated));
  }
}

TEST_CASE("a file's bounds are those of the finished buckets, and fine ones elsewhere") {
  BundledRig rig;
  rig.tune_texts(200, {{rig.hopper, 1}});
  rig.finish_bucket(129, 200);
  rig.tune_texts(1001, {{rig.other_hopper, 1}});
  rig.run();
  CHECK((is_bound(rig, 128) && is_bound(rig, 200) && !is_bound(rig, 144)));
  CHECK((!rig.at(129).estimated && rig.at(128).estimated && rig.at(201).estimated));
  // A lone point serves up to the end of its last tile, and down to the step below.
  CHECK(
      (!rig.at(961).estimated && !rig.at(1008).estimated && rig.at(960).estimated && rig.at(1009).estimated));
  CHECK(rig.findings().empty());
}

TEST_CASE("a user's kernel has the standard bounds outside its finished buckets") {
  ExportRig rig;
  rig.tune(100, {{1, 1}});
  rig.database().record(rig.provenance, rig.problem, StoredBucket{21, 100, false});
  rig.run();
  CHECK(rig.at(1).table->bounds() == Bounds{1, 4, 8, 16, 20, 100, 128, 256, 512, 1024, 2048, 4096, 8192});
}

TEST_CASE("bounds that are given, or that the tree's loader asks for, are used as they are") {
  BundledRig rig;
  rig.tune_texts(200, {{rig.hopper, 1}});
  rig.finish_bucket(129, 200);
  const bool given = GENERATE(true, false);
  if (!given) rig.put("m-bounds.json", R"({"GEMM-A16W16": [48, 300]})");
  rig.run({.bounds = given ? Bounds{48, 300} : Bounds()});
  CHECK(rig.at(200).table->bounds() == Bounds{48, 300});
}

TEST_CASE("a layer with very many points still has valid bounds") {
  BundledRig rig;
  for (int i = 0; i < 600; ++i)
    rig.tune_texts(20'001 + 8 * i, {{i % 2 == 0 ? rig.hopper : rig.other_hopper, 1}});
  rig.run();
  CHECK(rig.findings().empty());
}

}  // namespace tilesweep
