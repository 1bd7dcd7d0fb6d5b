#include "export/export.h"

#include <algorithm>

#include "configs/bounds.h"
#include "export/family_export.h"
#include "export/nearest_export.h"
#include "export/tree_owner.h"
#include "support/error.h"
#include "support/files.h"
#include "support/folders.h"

namespace tilesweep {
namespace {

std::vector<DeviceInfo> devices_to_export(const Database& database, const std::string& wanted) {
  std::vector<DeviceInfo> devices = database.devices();
  if (!wanted.empty()) return {choose_device(devices, wanted)};
  for (auto device = devices.begin(); device != devices.end(); ++device) {
    const auto other = std::ranges::find(device + 1, devices.end(), device->arch, &DeviceInfo::arch);
    if (other == devices.end()) continue;
    throw UsageError(
        "the database has several {} devices, such as {} ({}) and {} ({}): choose one with --device",
        device->arch, device->name, device_model(*device), other->name, device_model(*other));
  }
  return devices;
}

void warn_of_unused(const FamilyResults& family, std::vector<std::string>& warnings) {
  const std::string subject = fmt::format("{} on {}", family.name, family.device.name);
  if (!family.stale.empty()) {
    warnings.push_back(
        fmt::format("{}: left out {} stale problem(s), such as {}, tuned under another kernel, driver or "
                    "compiler; tune again",
                    subject, family.stale.size(), shape_text(family.stale.front())));
  }
  if (family.without_winner > 0) {
    warnings.push_back(fmt::format("{}: left out {} problem(s) with an unfinished search or no right config",
                                   subject, family.without_winner));
  }
  if (family.cut_short > 0) {
    warnings.push_back(
        fmt::format("{}: {} search(es) were cut short, and count only as estimates; tune again", subject,
                    family.cut_short));
  }
}

void check_request(const ExportRequest& request) {
  if (!request.bounds.empty() && !valid_bounds(request.bounds))
    throw UsageError("--bounds must be {}", kBoundsRule);
  if (is_present(request.root) && !std::filesystem::is_directory(request.root)) {
    throw UsageError("{} is not a folder", request.root.string());
  }
}

void check_options_for(Library reader, const ExportRequest& request) {
  if (takes_nearest_m(reader) && !request.bounds.empty())
    throw UsageError("{}'s files have no --bounds: each measured M is a key", library_title(reader));
  if (!takes_nearest_m(reader) && !(request.device_name.empty() && request.choice.empty()))
    throw UsageError("--device-name and --set are for the layouts vllm and sglang");
  if (reader != Library::sglang && !request.triton_version.empty())
    throw UsageError("--triton-version is for --layout sglang");
}

ExportPlan plan_export(const Database& database, const ExportRequest& request) {
  const std::vector<Run> runs = database.runs();
  const Library library = library_to_export(runs, request);
  const Library reader = request.nearest_layout.value_or(library);
  check_options_for(reader, request);
  check_tree_owner(request.root, reader);
  ExportPlan plan;
  for (const DeviceInfo& device : devices_to_export(database, request.device)) {
    std::map<std::string, std::vector<Run>> by_family;
    for (const Run& run : runs) {
      if (device_model(run.provenance.device) == device_model(device)) by_family[run.family].push_back(run);
    }
    for (const auto& [name, family_runs] : by_family) {
      if (FamilyName::parse(name).library != library) {
        if (!request.library)
          plan.warnings.push_back(name + " is left out, as it needs another layout and tree");
        continue;
      }
      FamilyResults family = read_family_results(database, device, family_runs, request.bundled_only);
      warn_of_unused(family, plan.warnings);
      if (takes_nearest_m(reader)) {
        plan_nearest_family(database, family, reader, request, plan);
      } else {
        plan_family(database, family, request, plan);
      }
    }
  }
  if (reader == Library::aiter)
    plan.notes.emplace_back("AITER reads tables only from aiter/ops/triton/configs in its package");
  return plan;
}

// No other export is writing, so any draft is that of one that was killed.
void remove_table_drafts(const std::filesystem::path& root) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, fs::directory_options::skip_permission_denied, error),
       end;
       entry != end; entry.increment(error)) {
    constexpr int kDeepestFolder = 3;
    if (entry.depth() == kDeepestFolder) entry.disable_recursion_pending();
    if (in_table_folder(entry->path() / "file") && entry->is_directory(error))
      remove_drafts_in(entry->path());
  }
}

}  // namespace

ExportPlan export_tables(const Database& database, const ExportRequest& request) {
  check_request(request);
  const FolderLock turn(request.root);
  ExportPlan plan = plan_export(database, request);
  remove_table_drafts(request.root);
  for (const PlannedFile& planned : plan.files) {
    if (!in_table_folder(planned.file)) remove_drafts_of(request.root / planned.file);
    if (planned.action != PlannedFile::Action::keep)
      write_file_atomically(request.root / planned.file, planned.text);
  }
  return plan;
}

}  // namespace tilesweep
