#include "export/exported_kernels.h"

#include <algorithm>
#include <set>

#include "families/manifest/manifest.h"

namespace tilesweep {
namespace {

class BundledKernels final : public ExportedKernels {
 public:
  BundledKernels(const Family& family, DeviceInfo device, bool bundled_only)
      : family_(family), device_(std::move(device)), bundled_only_(bundled_only) {
    if (const auto vendor = family.vendor_default(device_.arch); vendor && bundled_only)
      left_out_ = vendor->space;
  }

  std::string hash() const override {
    const auto runs = [this](const auto& space) { return space->runs_on(device_.arch); };
    return std::ranges::any_of(family_.spaces, runs) ? family_.hash(device_.arch) : "none";
  }
  bool is_unchanged(const std::string& config, const std::string& old_hash) const override {
    return family_.is_unchanged(config, old_hash);
  }

  bool is_legal(const nlohmann::json& config, const nlohmann::json& /*sample*/) const override {
    return std::holds_alternative<Config>(family_.parse(config, device_.arch));
  }
  nlohmann::json spelt_in_full(const nlohmann::json& config) const override {
    const auto parsed = family_.parse(config, device_.arch);
    return std::holds_alternative<Config>(parsed) ? std::get<Config>(parsed).to_json() : config;
  }

  std::optional<Config> estimate(const Problem& problem) const override {
    const Call call = family_.call_for(problem);
    try {
      return bundled_only_ ? family_.best_estimate(call, device_) : family_.untuned_config(call, device_);
    } catch (const UsageError&) {
      return std::nullopt;
    }
  }

  std::optional<Segments> built_in_defaults(const Bounds& bounds) const override {
    const std::vector<const SearchSpace*> spaces = family_.spaces_for(device_.arch);
    const SearchSpace* const space = spaces.at(spaces.front() == left_out_ ? 1 : 0);
    Segments segments;
    for (const Bucket& bucket : buckets_of(bounds))
      segments.push_back(
          {bucket, Config{space, space->default_values(bucket.top(), device_.arch)}.to_json()});
    return segments;
  }
  bool has_fine_estimates() const override { return device_.backend != Backend::cpu; }

  std::optional<Config> vendor_default() const override { return family_.vendor_default(device_.arch); }
  bool leaves_out(const nlohmann::json& config) const override {
    return leaves_any_out() && kernel_name(config) == left_out_->name();
  }
  bool leaves_any_out() const override { return left_out_ != nullptr; }

 private:
  const Family& family_;
  DeviceInfo device_;
  bool bundled_only_;
  const SearchSpace* left_out_ = nullptr;
};

std::set<std::string> parameter_names(const nlohmann::json& config) {
  std::set<std::string> names;
  for (const auto& item : config.items()) names.insert(item.key());
  return names;
}

// The version that was last tuned counts as today's.
class RecordedUserKernel final : public ExportedKernels {
 public:
  RecordedUserKernel(const Database& database, const Run& newest) : hash_(newest.provenance.kernel_hash) {
    if (const std::string text = database.constraints(newest.family, hash_); !text.empty())
      constraints_ = parse_constraints(text);
  }

  std::string hash() const override { return hash_; }
  bool is_unchanged(const std::string& /*config*/, const std::string& old_hash) const override {
    return old_hash == hash_;
  }

  bool is_legal(const nlohmann::json& config, const nlohmann::json& sample) const override {
    return parameter_names(config) == parameter_names(sample);
  }
  nlohmann::json spelt_in_full(const nlohmann::json& config) const override { return without_notes(config); }
  const ShapeConstraints* constraints() const override { return constraints_.get(); }

 private:
  std::string hash_;
  std::shared_ptr<const ShapeConstraints> constraints_;
};

// Another library's kernel takes every M, and more configs than were searched: those that it ships, for one.
class LibraryKernel final : public ExportedKernels {
 public:
  explicit LibraryKernel(const Run& newest) : hash_(newest.provenance.kernel_hash) {}

  std::string hash() const override { return hash_; }
  bool is_unchanged(const std::string& /*config*/, const std::string& old_hash) const override {
    return old_hash == hash_;
  }

  bool is_legal(const nlohmann::json& /*config*/, const nlohmann::json& /*sample*/) const override {
    return true;
  }
  nlohmann::json spelt_in_full(const nlohmann::json& config) const override { return without_notes(config); }

 private:
  std::string hash_;
};

}  // namespace

std::shared_ptr<const ExportedKernels> exported_kernels(const Database& database, const DeviceInfo& device,
                                                        const Run& newest, bool bundled_only) {
  if (const Family* family = find_family(newest.family))
    return std::make_shared<BundledKernels>(*family, device, bundled_only);
  if (FamilyName::parse(newest.family).library != Library::tilesweep)
    return std::make_shared<LibraryKernel>(newest);
  return std::make_shared<RecordedUserKernel>(database, newest);
}

}  // namespace tilesweep
