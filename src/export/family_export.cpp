#include "export/family_export.h"

#include <algorithm>

#include "configs/bounds.h"
#include "export/choices.h"
#include "export/existing_file.h"
#include "export/file_bounds.h"
#include "support/error.h"

namespace tilesweep {
namespace {

bool has_config(const Segment& segment) { return !segment.config.is_null(); }

TableSet target_set(const FamilyResults& family, const ExportRequest& request,
                    std::vector<std::string>& warnings) {
  const std::optional<TableSet> present = find_table_set(request.root, family.device.arch, family.name, {});
  if (present && present->layout == request.layout.value_or(present->layout)) return *present;

  TableSet set{request.layout.value_or(Layout::flat), family.device.arch, {}, family.name};
  if (set.layout == Layout::nested) set.backend = kUsualBackends[0];
  // A merged database may hold any text, which must not become a path outside the tree.
  const std::string sample = set.file(shape_suffix(1, 1));
  const std::optional<TableName> name = parse_table_name(sample);
  if (!name || name->set != set) {
    throw UsageError("no loader would open {}: give the family a name of letters, digits, - and _",
                     escape_controls(sample));
  }
  if (present) {
    warnings.push_back(fmt::format("the tree also has {}, and a loader reads only the nested tables of {}",
                                   present->file(), family.name));
  }
  return set;
}

std::set<std::string> parameter_names(const nlohmann::json& config) {
  std::set<std::string> names;
  for (const auto& item : config.items()) names.insert(item.key());
  return names;
}

class FamilyExport {
 public:
  FamilyExport(const Database& database, FamilyResults& family, const ExportRequest& request,
               ExportPlan& plan)
      : database_(database),
        family_(family),
        root_(request.root),
        plan_(plan),
        bounds_given_(!request.bounds.empty()),
        set_(target_set(family, request, plan.warnings)),
        family_bounds_(FamilyBounds(root_).of(family.name)),
        meta_{.format_version = kTableFormat,
              .device = family.device.name,
              .device_model = device_model(family.device),
              .sm_count = family.device.sm_count,
              .kernel_hash = family.kernel_hash,
              .bounds = request.bounds.empty() ? family_bounds_ : request.bounds} {}

  void add_default(const PointList& points) {
    const Segments fresh = default_segments(family_, points, meta_.bounds);
    sample_ = fresh.front().config;
    const ExistingFile old(root_, set_, {}, family_bounds_);
    // A bundled default is right on every shape by design, so a failure is no reason to drop it here.
    const std::set<ConfigId> barred =
        family_.bundled == nullptr ? faulty_configs(points) : std::set<ConfigId>();
    if (barred.contains(family_.pool.id(sample_.dump()))) {
      plan_.warnings.push_back(
          fmt::format("{}: every finalist was wrong on some shape, and so is this file's", set_.file()));
    }
    const Segments kept = usable_part(old, barred);
    if (std::ranges::all_of(kept, has_config) && !old.tuned_for_another_kernel(meta_)) {
      plan_.files.push_back({set_.file(), PlannedFile::Action::keep});
      return;
    }
    Segments segments = overlay(kept, fresh);
    for (Segment& segment : segments) segment.estimated = false;
    plan_.files.push_back(old.replacement(segments, meta_));
  }

  void add_layer(const PointList& points) {
    const Problem& layer = points.front()->problem;
    const std::set<ConfigId> barred = faulty_configs(points);
    add_specialised(shape_suffix(layer.n, layer.k), points, barred);

    std::map<std::int64_t, PointList> by_groups;
    for (const MeasuredPoint* point : points) by_groups[point->problem.groups].push_back(point);
    for (const auto& [groups, its_points] : by_groups) {
      // A B-N-K file from an earlier export would hide the new results in the N-K file.
      const std::string suffix = shape_suffix(layer.n, layer.k, groups);
      if (by_groups.size() > 1 || is_present(root_ / set_.file(suffix)))
        add_specialised(suffix, its_points, barred);
    }
  }

 private:
  void add_specialised(const std::string& suffix, const PointList& points, const std::set<ConfigId>& barred) {
    TableMeta meta = meta_;
    if (!bounds_given_) meta.bounds = file_bounds(family_, points, family_bounds_);
    const Segments measured = measured_segments(database_, family_, points, barred, meta.bounds);
    const bool any_measured = std::ranges::any_of(measured, has_config);
    if (!any_measured && (barred.empty() || !is_present(root_ / set_.file(suffix)))) return;

    const ExistingFile old(root_, set_, suffix, family_bounds_);
    Segments kept = usable_part(old, barred);
    if (!any_measured && std::ranges::all_of(kept, has_config)) return;
    demote(kept, measured, old);

    const Segments segments = with_estimates(overlay(measured, kept), family_, points, barred, meta.bounds);
    if (std::ranges::all_of(segments, has_config)) {
      plan_.files.push_back(old.replacement(segments, meta));
    } else {
      plan_.warnings.push_back(old.file() + " is left as it is, as no right config is known: remove it");
    }
  }

  // The new `_meta` must not vouch for what was measured under the old one.
  void demote(Segments& kept, const Segments& measured, const ExistingFile& old) {
    const auto is_outdated = [&](const Segment& segment) {
      if (!has_config(segment)) return false;
      if (old.tuned_on_another_device(meta_)) return true;
      return old.tuned_for_another_kernel(meta_) &&
             (family_.bundled == nullptr ||
              !family_.bundled->is_unchanged(segment.config.dump(), old.kernel_hash()));
    };
    const auto survives = [&](const SegmentPair& pair) {
      return !pair.a->estimated && !has_config(*pair.b) && is_outdated(*pair.a);
    };
    if (std::ranges::any_of(align_segments(kept, measured), survives)) {
      plan_.warnings.push_back(
          old.file() +
          " keeps buckets from another kernel version or device, now marked as estimated; tune them again");
    }
    for (Segment& segment : kept) segment.estimated = segment.estimated || is_outdated(segment);
  }

  // The old file's segments, without the configs that have since failed or that the kernel no longer takes.
  Segments usable_part(const ExistingFile& old, const std::set<ConfigId>& barred) {
    Segments segments = old.segments();
    for (Segment& segment : segments) {
      if (!has_config(segment)) continue;
      const nlohmann::json config = without_notes(segment.config);
      const bool failed = barred.contains(family_.pool.id(config.dump()));
      if (!failed && is_legal(config)) continue;
      plan_.warnings.push_back(
          fmt::format("{}: dropped the config for {}, which {}: {:.400}", old.file(), segment.range.text(),
                      failed ? "was wrong or crashed" : "the kernel does not take", config.dump()));
      segment.config = nullptr;
    }
    return segments;
  }

  bool is_legal(const nlohmann::json& config) const {
    if (family_.bundled == nullptr) return parameter_names(config) == parameter_names(sample_);
    return std::holds_alternative<Config>(family_.bundled->parse(config, family_.device.arch));
  }

  const Database& database_;
  FamilyResults& family_;
  std::filesystem::path root_;
  ExportPlan& plan_;
  bool bounds_given_;
  TableSet set_;
  Bounds family_bounds_;
  TableMeta meta_;
  nlohmann::json sample_;  // A current config, which shows what parameters a user's kernel has.
};

}  // namespace

void plan_family(const Database& database, FamilyResults& family, const ExportRequest& request,
                 ExportPlan& plan) {
  std::vector<PointList> layers;
  PointList everything;
  for (const auto& [shape, points] : family.layers) {
    PointList& layer = layers.emplace_back();
    for (const MeasuredPoint& point : points) layer.push_back(&point);
    everything.insert(everything.end(), layer.begin(), layer.end());
  }
  if (std::ranges::all_of(everything, [](const MeasuredPoint* point) { return point->losses.empty(); }))
    return;

  FamilyExport files(database, family, request, plan);
  files.add_default(everything);
  for (const PointList& layer : layers) files.add_layer(layer);
}

}  // namespace tilesweep
