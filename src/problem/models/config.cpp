#include "problem/models/config.h"

#include <algorithm>
#include <charconv>

#include "problem/extents.h"
#include "problem/shape.h"
#include "problem/text.h"
#include "support/embedded.h"
#include "support/error.h"

namespace tilesweep {

std::span<const EmbeddedFile> architecture_files();

namespace {

using nlohmann::json;

constexpr int kMaxConfigNesting = 64;

const json& architecture_table() {
  static const json table = json::parse(embedded_text(architecture_files(), "architectures.json"));
  return table;
}

bool list_holds(const json& list, const json& value) {
  return list.is_array() && std::find(list.begin(), list.end(), value) != list.end();
}

// A model_type decides. Without a known one, the model's class does, as it does for vLLM.
const json& architecture_of(const json& model_type, const json& classes) {
  const json class_name = classes.is_array() && !classes.empty() ? classes[0] : json();
  const json& named = model_type.is_string() ? model_type : class_name;
  if (!named.is_string()) throw UsageError("no model_type: this is not a Hugging Face config.json");
  const auto name = named.get<std::string>();
  const json type = name.ends_with("_text") ? name.substr(0, name.rfind('_')) : name;

  const json& architectures = architecture_table()["architectures"];
  for (const auto& [list, value] : {std::pair("model_types", type), std::pair("classes", class_name)}) {
    for (const json& architecture : architectures) {
      if (list_holds(architecture[list], value)) return architecture;
    }
  }
  throw UsageError(
      "unknown architecture {}: tune the loaded model with tilesweep.tune(model) in Python, or run it once "
      "with "
      "the miss log, TILESWEEP_MISS_LOG=misses.csv, and then tune --shapes misses.csv --layers",
      excerpt(name));
}

// Parsing does not recurse, but copying and comparing do.
void check_config_nesting(const json& value, int depth) {
  if (!value.is_structured()) return;
  if (depth > kMaxConfigNesting) throw UsageError("nested deeper than the limit of {}", kMaxConfigNesting);
  for (const json& inner : value) check_config_nesting(inner, depth + 1);
}

json with_usual_names(json fields) {
  if (!fields.is_object()) return json::object();
  if (const json sparse = member_of(fields, "sparse_attention_config"); sparse.is_object())
    fields.update(sparse);
  for (const auto& synonym : architecture_table()["synonyms"].items()) {
    const auto usual = synonym.value().get<std::string>();
    if (fields.contains(synonym.key()) && member_of(fields, usual).is_null()) {
      fields[usual] = json(fields[synonym.key()]);
    }
  }
  return fields;
}

json common_and_own(const json& architecture, const char* part) {
  json entries = architecture_table()["common"][part];
  entries.update(architecture.value(part, json::object()));
  return entries;
}

}  // namespace

json parse_config_json(std::string_view text) {
  try {
    json config = json::parse(text);
    check_config_nesting(config, 1);
    return config;
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    throw UsageError("not JSON: {:.200}", message.substr(message.find(' ') + 1));
  }
}

const json& member_of(const json& object, const std::string& key) {
  static const json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

ModelConfig::ModelConfig(std::string_view text) {
  const json outer = with_usual_names(parse_config_json(text));
  nested_ = member_of(outer, "text_config").is_object();
  json given = nested_ ? with_usual_names(outer["text_config"]) : outer;
  for (const char* key : {"model_type", "architectures", "quantization_config", "dtype"}) {
    if (given[key].is_null()) given[key] = member_of(outer, key);
  }
  const json& architecture = architecture_of(given["model_type"], given["architectures"]);
  implied_ = common_and_own(architecture, "implied");
  reads_ = common_and_own(architecture, "reads");

  // A text_config omits even the main sizes where they are the defaults. Any other file without them is a
  // mistake.
  fields_ = architecture["defaults"];
  for (const char* key : {"hidden_size", "intermediate_size", "num_attention_heads", "vocab_size"}) {
    if (!nested_) fields_.erase(key);
  }
  fields_.update(given);
  for (const auto& item : member_of(fields_, "per_layer_config").items()) {
    std::int64_t index = -1;
    std::from_chars(item.key().data(), item.key().data() + item.key().size(), index);
    per_layer_[index] = item.value();
  }
}

std::string ModelConfig::source_of(const std::string& key) const {
  return fields_.contains(key) ? key : reads_.value(key, key);
}

const json& ModelConfig::field(const std::string& key) const {
  if (implied_.contains(key)) return implied_[key];
  const std::string source = source_of(key);
  const auto own = per_layer_.find(layer_);
  return member_of(own != per_layer_.end() && own->second.contains(source) ? own->second : fields_, source);
}

const json& ModelConfig::entry(const std::string& key) const {
  static const json absent;
  const json& list = field(key);
  return list.is_array() && !list.empty() ? list[layer_ % list.size()] : absent;
}

bool ModelConfig::lists_layer(const std::string& key) const { return list_holds(field(key), layer_); }

std::int64_t ModelConfig::size(const std::string& key) const {
  if (!has(key)) throw UsageError("{} is missing", source_of(key));
  return parse_extent(field(key).dump(), source_of(key));
}

std::int64_t ModelConfig::count(const std::string& key, std::int64_t otherwise) const {
  if (!has(key)) return otherwise;
  return field(key) == 0 ? 0 : size(key);
}

bool ModelConfig::flag(const std::string& key) const {
  if (has(key) && !field(key).is_boolean()) throw UsageError("{} must be true or false", source_of(key));
  return field(key) == true;
}

std::vector<std::string> ModelConfig::names(const std::string& role) const {
  const json& names = implied_.at(role);
  return {names.begin(), names.end()};
}

std::optional<DType> ModelConfig::dtype() const {
  return field("dtype").is_string() ? recognise_dtype(field("dtype").get<std::string>()) : std::nullopt;
}

}  // namespace tilesweep
