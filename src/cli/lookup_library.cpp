#include "cli/lookup_library.h"

#include <charconv>
#include <cstdlib>

#include "configs/explain.h"
#include "runtime/selector.h"
#include "sweep/device_choice.h"

namespace tilesweep::cli {
namespace {

std::optional<DeviceInfo> device_here(const LookupOptions& options) {
  const std::vector<Discovery> discoveries = discover_devices();
  if (options.device != "auto") {
    DeviceInfo device = choose_devices(discoveries, options.device).front();
    if (device.arch != options.query.arch)
      throw UsageError("{} is {}, not {}", device.id, device.arch, options.query.arch);
    return device;
  }
  for (const Discovery& found : discoveries) {
    const auto device = std::ranges::find(found.devices, options.query.arch, &DeviceInfo::arch);
    if (device != found.devices.end()) return *device;
  }
  return std::nullopt;
}

// The device that a table was tuned on. What the table does not say is taken from an H100.
DeviceInfo described_device(const std::string& arch, const TableMeta& meta) {
  std::int64_t gib = 80;
  const std::string& model = meta.device_model;
  std::from_chars(model.data() + (model.rfind('-') + 1), model.data() + model.size(), gib);
  return {.backend = arch == "cpu"             ? Backend::cpu
                     : arch.starts_with("gfx") ? Backend::hip
                                               : Backend::cuda,
          .name = meta.device.empty() ? arch : meta.device,
          .arch = arch,
          .sm_count = meta.sm_count > 0 ? meta.sm_count : 132,
          .cache_bytes = std::int64_t{50} << 20,
          .memory_bytes = std::clamp<std::int64_t>(gib, 1, 1 << 20) << 30};
}

}  // namespace

Problem bundled_problem(const LookupOptions& options) {
  const TableQuery& query = options.query;
  const Family& family = family_named(query.family);
  const KeyFields& known = family.operation->fields();
  const ProblemKey settings = known.read_settings(options.set, family.name);
  Problem problem{family.name, std::max<std::int64_t>(query.m, 1)};
  try {
    std::vector<ProblemKey::Field> fields = family.operation->fields_of_extents(query.n, query.k);
    std::ranges::move(settings.fields(), std::back_inserter(fields));
    if (!options.dtype.empty()) fields.push_back({kFieldDType, options.dtype});
    if (options.bias) fields.push_back({kFieldBias, "true"});
    if (known.has(kFieldGroups) && (query.b != 0 || !settings.find(kFieldGroups)))
      fields.push_back({kFieldGroups, std::to_string(std::max<std::int64_t>(query.b, 1))});
    problem.key = known.make_key(fields);
  } catch (const UsageError& error) {
    throw UsageError("{} cannot take this problem: {}", family.name, error.what());
  }
  if (problem.m > kMaxExtent / problem.rows_per_m()) {
    throw UsageError("--m times {} must be at most {}", problem.key.find(kFieldTopK) ? kFieldTopK : "--b",
                     kMaxExtent);
  }
  return problem;
}

std::string arch_of_device(const LookupOptions& options) {
  return choose_devices(discover_devices(), options.device).front().arch;
}

void print_librarys_choice(const LookupOptions& options, const TableQuery& query,
                           const std::optional<TableChoice>& own) {
  const Family& family = family_named(options.query.family);
  const std::optional<DeviceInfo> here = device_here(options);
  const DeviceInfo device =
      here ? *here : described_device(options.query.arch, own ? own->meta() : TableMeta());
  if (!options.configs.empty()) setenv("TILESWEEP_CONFIG_DIR", options.configs.c_str(), 1);
  const Selector selector(device);
  const ConfigChoice choice = selector.select(family, family.call_for(bundled_problem(options)));

  std::string note = choice.note;
  if (!choice.table && !here) {
    note = fmt::format(
        "this host has no {} device, so the cost model assumed {} SMs, and may choose otherwise on yours",
        device.arch, device.sm_count);
  } else if (note.empty() && choice.table && choice.table->tuned && !choice.estimated && !choice.tuned) {
    note = fmt::format("tuned on another model, {}", choice.table->meta().device_model);
  }
  std::error_code missing;
  const bool from_own = own && std::filesystem::equivalent(choice.file, own->table->file(), missing);
  const std::string file = from_own ? own->file : choice.file;
  if (options.json) {
    const nlohmann::ordered_json answer{
        {"file", file},
        {"key", choice.key},
        {"tuned", choice.tuned},
        {"estimated", choice.estimated},
        {"note", note},
        {"passed_over", choice.passed_over},
        {"config", choice.table ? choice.table->config() : choice.config.to_json()}};
    return fmt::print("{}\n", answer.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  for (const std::string& reason : choice.passed_over) fmt::print("{}", explanation_line("skipped", reason));
  if (choice.table) {
    fmt::print("{}", explain_choice(query, *choice.table, file, note));
    return;
  }
  fmt::print("{}{}{}", explanation_line("file", "none: the library's cost model chooses"),
             explanation_line("tuned", note.empty() ? "no" : "no: " + note),
             explain_config(choice.config.to_json()));
}

}  // namespace tilesweep::cli
