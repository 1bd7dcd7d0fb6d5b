#include "configs/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "configs/bounds.h"
#include "support/error.h"

namespace tilesweep {

Table::Table(std::string file, Document document, Bounds family_bounds)
    : file_(std::move(file)), document_(std::move(document)), bounds_(std::move(family_bounds)) {
  faults_ = std::move(document_.faults);
  for (Finding& fault : faults_) fault.file = file_;
  if (!document_.parsed) return;
  if (!document_.root.is_object()) {
    faults_.push_back(finding(Severity::error, "schema", {}, "the file is not a JSON object",
                              "map keys such as M_LEQ_16 and any to configs"));
    return;
  }
  if (!read_meta()) return;
  for (const auto& item : document_.root.items()) {
    if (!item.key().starts_with('_')) read_key(item.key(), item.value());
  }
  std::sort(keys_.begin(), keys_.end());
  spans_ = spans_of(keys_, bounds_);
  for (const Key& key : keys_) {
    if (key.dead(bounds_)) faults_.push_back(dead_key(key));
  }
}

bool Table::read_meta() {
  try {
    meta_ = TableMeta::from_json(document_.root.value(kMetaKey, nlohmann::json()));
  } catch (const Error& error) {
    faults_.push_back(finding(Severity::error, "bad-meta", kMetaKey, error.what(),
                              "correct it, or delete the file and export again"));
    return false;
  }
  if (!meta_.bounds.empty()) bounds_ = meta_.bounds;
  return true;
}

void Table::read_key(const std::string& name, const nlohmann::json& value) {
  const std::optional<Key> key = Key::parse(name);
  if (key && value.is_object()) {
    keys_.push_back(*key);
  } else if (key) {
    faults_.push_back(finding(Severity::error, "schema", name,
                              fmt::format("the config is a JSON {}", value.type_name()),
                              "make it an object of parameters"));
  } else if (is_legacy_key(name)) {
    faults_.push_back(finding(Severity::error, "legacy-key", name,
                              "a key of the old small/large format, which no loader reads",
                              "rename it to the M_LEQ_<bound>, M_GEQ_<bound> or any that it stood for"));
  } else {
    const std::optional<Key> meant = intended_key(name);
    faults_.push_back(finding(Severity::error, "unknown-key", name, "no loader asks for a key of this name",
                              meant ? "rename it to " + meant->text()
                                    : "use M_LEQ_<bound>, M_GEQ_<bound> or any, or start a note with _"));
  }
}

Finding Table::dead_key(const Key& key) const {
  const std::optional<Key> instead = serving_key(keys_, bounds_, key.bound);
  return finding(
      Severity::error, "dead-key", key.text(),
      fmt::format("no loader asks for the bound {0}, so M = {0} is served by {1}", key.bound,
                  instead ? instead->text() : "no key"),
      fmt::format("use one of the bounds {}, or remove the key; if the loader does ask for it, list "
                  "the family's bounds in {}",
                  fmt::join(bounds_, ", "), kBoundsFileName));
}

bool Table::written_by_tilesweep() const {
  if (meta_.library != Library::tilesweep) return false;
  return meta_.format_version != 0 ||
         std::ranges::any_of(keys_, [&](const Key& key) { return !kernel_name(config(key)).empty(); });
}

Finding Table::finding(Severity severity, std::string_view rule, const std::string& key, std::string message,
                       std::string remedy, const std::string& parameter) const {
  return {file_,
          document_.line_of(key, parameter),
          key,
          severity,
          std::string(rule),
          std::move(message),
          std::move(remedy)};
}

Finding Table::uncovered(const Bucket& range) const {
  return finding(Severity::error, "uncovered-range", "any", "no key serves " + range.text(),
                 "add a config under any");
}

bool is_own_table(const Table& table, const TableSet& set) {
  if (table.meta().library != Library::tilesweep) return false;
  return table.written_by_tilesweep() || set.arch.starts_with("sm") || set.arch == "cpu";
}

std::string kernel_name(const nlohmann::json& config) {
  const auto found = config.find("kernel");
  return found != config.end() && found->is_string() ? found->get<std::string>() : std::string();
}

std::optional<Key> intended_key(const std::string& name) {
  const std::string lower = family_folder(name);
  const auto has = [&](const char* part) { return lower.find(part) != std::string::npos; };
  const std::size_t digits = lower.find_first_of("123456789");
  if (digits == std::string::npos) {
    return has("any") || lower == "default" ? std::optional(Key{}) : std::nullopt;
  }
  const bool below = has("le") || has("lq") || has("<");
  if (!below && !has("ge") && !has("gq") && !has(">")) return std::nullopt;
  Key key{below ? Key::Kind::leq : Key::Kind::geq};
  std::from_chars(lower.data() + digits, lower.data() + lower.size(), key.bound);
  return key.bound > 0 ? std::optional(key) : std::nullopt;
}

bool is_legacy_key(std::string_view name) {
  const std::string_view size = name.substr(0, name.find('_'));
  return size == "small" || size == "medium" || size == "large" || size == "xlarge";
}

}  // namespace tilesweep
