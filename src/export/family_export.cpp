#include "export/family_export.h"

#include <algorithm>

#include "configs/bounds.h"
#include "configs/tree.h"
#include "export/choices.h"
#include "export/existing_file.h"
#include "export/file_bounds.h"
#include "export/legal_segments.h"
#include "support/error.h"

namespace tilesweep {
namespace {

bool has_config(const Segment& segment) { return !segment.config.is_null(); }

TableSet target_set(const FamilyResults& family, const ExportRequest& request,
                    std::vector<std::string>& warnings) {
  const auto [library, bare] = FamilyName::parse(family.name);
  const TableQuery query = TableQuery{family.device.arch, bare}.as_asked_by(library);
  const std::optional<TableSet> present = find_table_set(request.root, query.arch, bare, query.backend);
  if (present && present->layout == request.layout.value_or(present->layout)) return *present;

  TableSet set{request.layout.value_or(Layout::flat), query.arch, {}, bare};
  if (set.layout == Layout::nested) set.backend = kUsualBackends[0];
  // A merged database may hold any text, which must not become a path outside the tree.
  const std::string sample = set.file(shape_suffix({}));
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

// AITER's names have no fields after K.
TableShape shape_of_file(const FamilyResults& family, const ProblemKey& key) {
  TableShape shape = table_shape(key);
  if (family.library() != Library::tilesweep) shape.other_fields = {};
  return shape;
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
        family_bounds_((is_foreign() ? FamilyBounds() : FamilyBounds(root_)).of(set_.family)),
        meta_{.format_version = kTableFormat,
              .library = family.library(),
              .device = family.device.name,
              .device_model = device_model(family.device),
              .sm_count = family.device.sm_count,
              .kernel_hash = family.kernel_hash,
              .bounds = request.bounds.empty() ? family_bounds_ : request.bounds} {}

  // Returns false if there can be none, and so no loader would read the other files.
  bool add_default(const PointList& points) {
    const Problem layer = layer_for_default(family_, points);
    const std::optional<Segments> built_in = family_.kernels->built_in_defaults(meta_.bounds);
    Segments fresh = built_in ? *built_in : measured_default(database_, family_, points, layer);
    // A split suits only the K that it was measured at, and AITER's default serves every K.
    if (is_foreign() && fresh.front().config.contains("NUM_KSPLIT")) fresh.front().config["NUM_KSPLIT"] = 1;
    sample_ = fresh.front().config;
    const ExistingFile old = existing({});
    // A built-in default is right on every shape by design, so a failure is no reason to drop it here. Nor
    // is it for the default that another library has.
    const std::set<ConfigId> banned = built_in || (is_foreign() && is_present(root_ / set_.file()))
                                          ? std::set<ConfigId>()
                                          : faulty_configs(points);
    if (banned.contains(family_.pool.id(sample_.dump()))) {
      plan_.warnings.push_back(
          fmt::format("{}: every config was wrong on some shape, and so is this file's", set_.file()));
    }
    const Segments kept = usable_part(old, banned, layer);
    if (std::ranges::all_of(kept, has_config) && !old.tuned_for_another_kernel(meta_)) {
      plan_.files.push_back({set_.file(), PlannedFile::Action::keep});
      return true;
    }
    Segments segments = with_legal_configs(overlay(kept, fresh), family_, points, banned, layer);
    if (!std::ranges::all_of(segments, has_config)) {
      plan_.warnings.push_back(
          fmt::format("{} is left out: keys serve ranges of M, and none of its right configs meets the "
                      "constraints over such a range",
                      family_.name));
      return false;
    }
    for (Segment& segment : segments) segment.estimated = false;
    plan_.files.push_back(old.replacement(segments, meta_));
    return true;
  }

  void add_layer(const PointList& points) {
    const TableShape shape = shape_of_file(family_, points.front()->problem.key);
    const std::set<ConfigId> banned = faulty_configs(points);
    add_specialised(shape_suffix(shape), points, banned);

    const std::map<std::int64_t, PointList> by_groups = by_group_count(points);
    for (const auto& [groups, its_points] : by_groups) {
      // A B-N-K file from an earlier export would hide the new results in the N-K file.
      const std::string suffix = shape_suffix(shape, groups);
      if (by_groups.size() > 1 || is_present(root_ / set_.file(suffix)))
        add_specialised(suffix, its_points, banned);
    }
  }

 private:
  bool is_foreign() const { return family_.library() != Library::tilesweep; }
  ExistingFile existing(const std::string& suffix) const {
    return {root_, set_, suffix, family_bounds_, family_.library()};
  }

  // A new file replaces the default whole, so it repeats the library's own wherever nothing was measured.
  Segments librarys_default(const std::set<ConfigId>& banned, const Problem& layer) {
    const ExistingFile file = existing({});
    if (!file.kernel_hash().empty()) return Segments(1);
    Segments segments = usable_part(file, banned, layer);
    for (Segment& segment : segments) segment.estimated = true;
    return segments;
  }

  void add_specialised(const std::string& suffix, const PointList& points, const std::set<ConfigId>& banned) {
    TableMeta meta = meta_;
    if (!bounds_given_) meta.bounds = file_bounds(family_, points, family_bounds_);
    const Segments measured = measured_segments(database_, family_, points, banned, meta.bounds);
    const bool any_measured = std::ranges::any_of(measured, has_config);
    const bool may_drop =
        !banned.empty() || family_.constraints() != nullptr || family_.kernels->leaves_any_out();
    if (!any_measured && !(may_drop && is_present(root_ / set_.file(suffix)))) return;

    const ExistingFile old = existing(suffix);
    const Problem& layer = points.front()->problem;
    Segments kept = usable_part(old, banned, layer);
    if (!any_measured && std::ranges::all_of(kept, has_config)) return;
    mark_outdated(kept, measured, old);

    // A search that was cut short replaces no finished one.
    Segments segments =
        overlay(overlay(measured_part(measured), measured_part(kept)), overlay(measured, kept));
    if (is_foreign()) segments = overlay(segments, librarys_default(banned, layer));
    segments = with_estimates(segments, family_, points, banned, meta.bounds);
    segments = with_legal_configs(segments, family_, points, banned, layer);
    if (std::ranges::all_of(segments, has_config)) {
      plan_.files.push_back(old.replacement(with_old_notes(segments, old), meta));
      warn_of_m_not_taken(layer);
    } else {
      plan_.warnings.push_back(old.file() + " is left as it is, as no right config is known: remove it");
    }
  }

  // A table has a config for every M, even one that the kernel does not take.
  void warn_of_m_not_taken(const Problem& layer) {
    if (family_.constraints() == nullptr || warned_of_m_) return;
    const std::optional<std::int64_t> m = family_.constraints()->first_not_taken(layer);
    if (!m) return;
    warned_of_m_ = true;
    plan_.warnings.push_back(fmt::format(
        "no config of {} meets its constraints at {}, for one; a caller must not launch it on such a shape",
        family_.name, shape_text(with_m(layer, *m))));
  }

  // A config's notes stay for as long as it does.
  Segments with_old_notes(const Segments& segments, const ExistingFile& old) const {
    Segments noted;
    for (const auto& [range, now, was] : align_segments(segments, old.segments())) {
      Segment& segment = noted.emplace_back(*now);
      segment.range = range;
      if (has_config(*was) &&
          family_.kernels->spelt_in_full(was->config) == family_.kernels->spelt_in_full(now->config))
        segment.config = with_notes_of(segment.config, was->config);
    }
    return noted;
  }

  // What was measured with another kernel or device becomes an estimate, since the new `_meta` names ours.
  void mark_outdated(Segments& kept, const Segments& measured, const ExistingFile& old) {
    const auto is_outdated = [&](const Segment& segment) {
      if (!has_config(segment)) return false;
      if (old.tuned_on_another_device(meta_)) return true;
      return old.tuned_for_another_kernel(meta_) &&
             !family_.kernels->is_unchanged(segment.config.dump(), old.kernel_hash());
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
  Segments usable_part(const ExistingFile& old, const std::set<ConfigId>& banned, const Problem& layer) {
    Segments segments = old.segments();
    for (Segment& segment : segments) {
      if (family_.kernels->leaves_out(segment.config)) segment.config = nullptr;
      if (!has_config(segment)) continue;
      const nlohmann::json config = without_notes(segment.config);
      const bool failed = banned.contains(family_.pool.id(config.dump()));
      const bool allowed =
          family_.constraints() == nullptr || family_.constraints()->allows(config, layer, segment.range);
      if (!failed && allowed && family_.kernels->is_legal(config, sample_)) continue;
      plan_.warnings.push_back(
          fmt::format("{}: dropped the config for {}, which {}: {:.400}", old.file(), segment.range.text(),
                      failed ? "was wrong or crashed" : "the kernel does not take", config.dump()));
      segment.config = nullptr;
    }
    return segments;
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
  bool warned_of_m_ = false;
};

}  // namespace

void plan_family(const Database& database, FamilyResults& family, const ExportRequest& request,
                 ExportPlan& plan) {
  std::map<TableShape, PointList> layers;
  PointList everything;
  for (const auto& [shape, points] : family.layers) {
    for (const MeasuredPoint& point : points) {
      layers[shape_of_file(family, point.problem.key)].push_back(&point);
      everything.push_back(&point);
    }
  }
  if (std::ranges::all_of(everything, [](const MeasuredPoint* point) { return point->losses.empty(); }))
    return;

  FamilyExport files(database, family, request, plan);
  if (!files.add_default(everything)) return;
  for (const auto& [shape, layer] : layers) files.add_layer(layer);
}

}  // namespace tilesweep
