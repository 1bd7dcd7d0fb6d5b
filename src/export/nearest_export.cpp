#include "export/nearest_export.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "configs/nearest/launch_rules.h"
#include "configs/nearest/nearest_lookup.h"
#include "export/choices.h"
#include "problem/text.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep {
namespace {

using ConfigsByM = std::map<std::int64_t, nlohmann::json>;

constexpr const char* kUsualTritonVersion = "3.6.0";

// The problems that share a file, by all of their key but the dtype.
struct SharedFile {
  NearestName name;
  std::map<ProblemKey, PointList> layers;
};

// A user's own kernel gets the names of the kernel whose fields it has.
std::string nearest_family_of(const std::string& family, const ProblemKey& key) {
  const FamilyName name = FamilyName::parse(family);
  if (name.library != Library::tilesweep) return name.bare;
  if (key.find(kFieldExperts)) return std::string(kFusedMoe);
  if (key.find(kFieldBlockK)) return std::string(kBlockFp8);
  throw UsageError(
      "nothing was exported: this layout is for the families vllm:{} and vllm:{}, or for your own version of "
      "one, tuned with --set E or --set block_k, and not for {}",
      kFusedMoe, kBlockFp8, excerpt(family));
}

// vLLM's launcher overrides both of these, and SGLang's does neither.
nlohmann::json as_vllm_launches(nlohmann::json config, const NearestName& name) {
  config.erase("SPLIT_K");
  const auto tile_k = config.find("BLOCK_SIZE_K");
  if (name.block_k != 0 && tile_k != config.end() && tile_k->is_number_integer())
    *tile_k = std::min({tile_k->get<std::int64_t>(), name.block_n, name.block_k});
  return config;
}

Segments segments_of(const NearestTable& table) {
  Segments segments;
  for (const NearestTable::Entry& entry : table.entries()) {
    if (entry.range.low <= entry.range.high) segments.push_back({entry.range, table.config(entry)});
  }
  return segments.empty() ? Segments(1) : segments;
}

// The powers of two up to 4096, the libraries' largest key, that no key is within a factor of two of.
std::vector<std::int64_t> sizes_far_from(const ConfigsByM& configs) {
  std::vector<std::int64_t> far;
  for (std::int64_t m = 1; m <= 4096; m *= 2) {
    const auto near = configs.lower_bound((m + 1) / 2);
    if (near == configs.end() || near->first > 2 * m) far.push_back(m);
  }
  return far;
}

class NearestExport {
 public:
  NearestExport(const Database& database, FamilyResults& family, const ExportRequest& request,
                ExportPlan& plan)
      : database_(database),
        family_(family),
        request_(request),
        plan_(plan),
        triton_version_(request.triton_version) {}

  void add(const SharedFile& shared) {
    const NearestName& name = shared.name;
    if (name.library == Library::sglang && name.is_moe() && triton_version_.empty()) {
      triton_version_ = kUsualTritonVersion;
      plan_.warnings.push_back(
          fmt::format("without --triton-version the files go in {}, which SGLang under another Triton reads "
                      "only for want of a better one",
                      triton_folder(triton_version_)));
    }
    const std::string file = nearest_place(name, triton_version_);
    const PointList* const points = chosen_layer(shared, file);
    if (points == nullptr) return;
    if (std::ranges::count(plan_.files, file, &PlannedFile::file) > 0)
      throw UsageError("nothing was exported: two families or devices would both write {}", file);

    // In SGLang's tree the new file may hide one for another version of Triton, and so starts from that.
    std::optional<NearestTable> old;
    if (const auto found = find_nearest_file(request_.root, name, triton_version_))
      old = open_nearest_table(request_.root / *found, name);
    const std::set<ConfigId> banned = faulty_configs(*points);
    ConfigsByM configs = old ? usable_entries(*old, banned) : ConfigsByM();
    add_measured(configs, *points, banned, name);
    if (configs.empty()) {
      if (old) plan_.warnings.push_back(file + " is left as it is, as no right config is known: remove it");
      return;
    }
    plan_.files.push_back(planned_file(file, name, configs, old));
    warn_of_gaps(file, name, configs);
  }

 private:
  // Null if --set leaves none.
  const PointList* chosen_layer(const SharedFile& shared, const std::string& file) {
    if (shared.layers.size() == 1) return &shared.layers.begin()->second;
    std::vector<std::string> keys;
    std::vector<const PointList*> fitting;
    for (const auto& [key, points] : shared.layers) {
      keys.push_back(fmt::format("'{}'", key.text()));
      if (key.with(request_.choice) == key) fitting.push_back(&points);
    }
    const std::string clash = fmt::format("{} is the name for each of {}", file, fmt::join(keys, " and "));
    if (fitting.size() > 1) {
      throw UsageError("nothing was exported: {}; choose one with --set NAME=VALUE, and give each a folder",
                       clash);
    }
    if (fitting.empty()) plan_.warnings.push_back(clash + ", and is left out, since --set fits none");
    return fitting.empty() ? nullptr : fitting.front();
  }

  ConfigsByM usable_entries(const NearestTable& old, const std::set<ConfigId>& banned) {
    ConfigsByM configs;
    for (const NearestTable::Entry& entry : old.entries()) {
      const nlohmann::json& config = old.config(entry);
      const std::vector<Finding> faults = launch_faults(old, entry);
      if (faults.empty() && !banned.contains(family_.pool.id(config.dump()))) {
        configs[entry.m] = config;
        continue;
      }
      plan_.warnings.push_back(
          fmt::format("{}: dropped the config for M = {} ({}): {:.400}", old.file(), entry.m,
                      faults.empty() ? "it was wrong or crashed" : faults.front().message, config.dump()));
    }
    return configs;
  }

  void add_measured(ConfigsByM& configs, const PointList& points, const std::set<ConfigId>& banned,
                    const NearestName& name) {
    std::set<std::int64_t> distinct;
    for (const MeasuredPoint* point : points) distinct.insert(point->problem.m);
    const std::vector<std::int64_t> sizes(distinct.begin(), distinct.end());
    Bounds bounds;
    for (const Bucket& range : nearest_ranges(sizes)) bounds.push_back(range.high);
    bounds.pop_back();
    const Segments measured = measured_segments(database_, family_, points, banned, bounds);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const Segment& segment = measured[i];
      // A search that was cut short replaces nothing.
      if (segment.config.is_null() || (segment.estimated && configs.contains(sizes[i]))) continue;
      const bool translate =
          name.library == Library::sglang && name.is_moe() && family_.library() == Library::vllm;
      configs[sizes[i]] = translate ? as_vllm_launches(segment.config, name) : segment.config;
    }
  }

  PlannedFile planned_file(const std::string& file, const NearestName& name, const ConfigsByM& configs,
                           const std::optional<NearestTable>& old) const {
    nlohmann::ordered_json root;
    if (old && old->document().root.contains(kTritonVersionKey))
      root[kTritonVersionKey] = old->document().root[kTritonVersionKey];
    for (const auto& [m, config] : configs) root[std::to_string(m)] = config;
    PlannedFile planned{file, PlannedFile::Action::create, root.dump(4) + "\n"};

    const NearestTable table(file, name, parse_document(planned.text));
    std::vector<Finding> faults = table.faults();
    for (const NearestTable::Entry& entry : table.entries())
      std::ranges::move(launch_faults(table, entry), std::back_inserter(faults));
    if (!faults.empty()) {
      throw UsageError("nothing was exported: {} could not use the results of {}: {}: {}",
                       library_title(name.library), family_.name, file, faults.front().explanation());
    }
    if (old && is_present(request_.root / file)) {
      const bool same = read_file(request_.root / file, kMaxTableBytes) == planned.text;
      planned.action = same ? PlannedFile::Action::keep : PlannedFile::Action::update;
      planned.changes = changes_between(segments_of(*old), segments_of(table));
    }
    return planned;
  }

  void warn_of_gaps(const std::string& file, const NearestName& name, const ConfigsByM& configs) {
    const std::vector<std::int64_t> far = sizes_far_from(configs);
    if (far.empty()) return;
    plan_.warnings.push_back(fmt::format(
        "{0} has no key near M = {1}, where {2} will take the nearest and may be slower than without this "
        "file; tune with --m {1}, or export over a copy of {2}'s own file",
        file, fmt::join(far, ","), library_title(name.library)));
  }

  const Database& database_;
  FamilyResults& family_;
  const ExportRequest& request_;
  ExportPlan& plan_;
  std::string triton_version_;
};

std::string how_to_use(const NearestName& name, const std::filesystem::path& root) {
  const std::string folder = std::filesystem::absolute(root).lexically_normal();
  if (name.library == Library::vllm) {
    return name.is_moe()
               ? "vLLM reads the fused MoE files with VLLM_TUNED_CONFIG_FOLDER=" + folder
               : "vLLM reads the GEMM files only from vllm/model_executor/layers/quantization/utils/"
                 "configs in its package";
  }
  return name.is_moe()
             ? fmt::format(
                   "SGLang reads the fused MoE files with SGLANG_MOE_CONFIG_DIR={}, in place of its own",
                   folder)
             : "SGLang reads the GEMM files only from sglang/kernels/ops/gemm/configs in its package";
}

}  // namespace

void plan_nearest_family(const Database& database, FamilyResults& family, Library library,
                         const ExportRequest& request, ExportPlan& plan) {
  const std::string& device = request.device_name.empty() ? family.device.name : request.device_name;
  std::map<std::string, SharedFile> files;
  for (const auto& [shape, points] : family.layers) {
    for (const MeasuredPoint& point : points) {
      const ProblemKey& key = point.problem.key;
      const NearestName name = NearestName::of({library, nearest_family_of(family.name, key)}, key, device);
      SharedFile& shared = files.try_emplace(name.text(), name).first->second;
      shared.layers[key.without({kFieldDType})].push_back(&point);
    }
  }
  NearestExport exporter(database, family, request, plan);
  for (auto& [text, shared] : files) {
    std::erase_if(shared.layers, [](const auto& layer) {
      return std::ranges::none_of(layer.second,
                                  [](const MeasuredPoint* point) { return point->winner.has_value(); });
    });
    if (shared.layers.empty()) continue;
    exporter.add(shared);
    const std::string note = how_to_use(shared.name, request.root);
    if (std::ranges::count(plan.notes, note) == 0) plan.notes.push_back(note);
  }
  if (library == Library::sglang && family.library() == Library::vllm) {
    plan.warnings.push_back(
        family.name +
        " was verified and timed on vLLM's kernel; SGLang's takes the same parameters, but "
        "may be faster with others");
  }
}

}  // namespace tilesweep
