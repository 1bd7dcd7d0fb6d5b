#include "configs/json_schema.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "support/embedded.h"
#include "support/error.h"
#include "support/regex.h"

namespace tilesweep {

std::span<const EmbeddedFile> schema_files();

namespace {

using nlohmann::json;

// What a limit applies to. Absent for a value of another type, which the limit lets pass.
using Measure = std::optional<double> (*)(const json&);

std::optional<double> number_value(const json& value) {
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

template <json::value_t kType>
std::optional<double> member_count(const json& value) {
  return value.type() == kType ? std::optional<double>(value.size()) : std::nullopt;
}

std::optional<double> character_count(const json& value) {
  if (!value.is_string()) return std::nullopt;
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  return std::ranges::count_if(value.get_ref<const std::string&>(), starts_character);
}

struct SchemaLimit {
  std::string_view keyword;
  Measure measure;
  std::string_view subject;
};

constexpr auto kSchemaLimits = std::to_array<SchemaLimit>({
    {"minimum", number_value, "The number"},
    {"maximum", number_value, "The number"},
    {"minLength", character_count, "The length"},
    {"maxLength", character_count, "The length"},
    {"minItems", member_count<json::value_t::array>, "The number of items"},
    {"maxItems", member_count<json::value_t::array>, "The number of items"},
    {"minProperties", member_count<json::value_t::object>, "The number of keys"},
    {"maxProperties", member_count<json::value_t::object>, "The number of keys"},
});

// A loader takes 16.0 for a real number, so it is no integer here either.
bool has_schema_type(const json& value, const json& type) {
  return type == value.type_name() || (type == "integer" && value.is_number_integer());
}

class SchemaChecker {
 public:
  explicit SchemaChecker(const json& root) : root_(root) {}

  void check(const json& schema, const json& value) {
    for (const auto& item : schema.items()) check_keyword(item.key(), item.value(), value);
    if (!value.is_object()) return;
    for (const auto& item : value.items()) check_member(schema, item.key(), item.value());
  }

  std::vector<SchemaViolation> take() { return std::move(violations_); }

 private:
  void check_keyword(const std::string& keyword, const json& rule, const json& value) {
    constexpr auto kNotAboutTheValue =
        std::to_array<std::string_view>({"$schema", "title", "description", "definitions", "properties",
                                         "patternProperties", "additionalProperties"});
    const auto* limit = std::ranges::find(kSchemaLimits, keyword, &SchemaLimit::keyword);
    if (limit != kSchemaLimits.end()) {
      const std::optional<double> measure = limit->measure(value);
      const bool least = keyword.starts_with("min");
      require(!measure || (least ? *measure >= rule.get<double>() : *measure <= rule.get<double>()),
              "{} is {} than {}.", limit->subject, least ? "less" : "more", rule.dump());
    } else if (keyword == "type") {
      // nlohmann/json iterates over a single value as over a list of one.
      const auto fits = [&](const json& type) { return has_schema_type(value, type); };
      require(std::any_of(rule.begin(), rule.end(), fits), "The type is not {}.", rule.dump());
    } else if (keyword == "enum") {
      require(std::find(rule.begin(), rule.end(), value) != rule.end(), "The value is not one of {}.",
              rule.dump());
    } else if (keyword == "pattern") {
      require(!value.is_string() || Regex(rule.get<std::string>()).matches(value.get<std::string>()),
              "The text has another form.");
    } else if (keyword == "required") {
      if (value.is_object()) require_members(rule, value, "");
    } else if (keyword == "dependencies") {
      check_dependencies(rule, value);
    } else if (keyword == "items") {
      for (std::size_t i = 0; value.is_array() && i < value.size(); ++i) {
        check_inner(rule, std::to_string(i), value[i]);
      }
    } else if (keyword == "allOf") {
      for (const json& part : rule) check(part, value);
    } else if (keyword == "$ref") {
      check(root_.at(json::json_pointer(rule.get<std::string>().substr(1))), value);
    } else if (std::ranges::find(kNotAboutTheValue, keyword) == kNotAboutTheValue.end()) {
      throw Error("the schema keyword {} is not supported", keyword);
    }
  }

  void check_dependencies(const json& dependencies, const json& value) {
    for (const auto& item : dependencies.items()) {
      if (!value.contains(item.key())) continue;
      if (item.value().is_array()) {
        require_members(item.value(), value, fmt::format(", and \"{}\" needs it", item.key()));
      } else {
        check(item.value(), value);
      }
    }
  }

  void check_member(const json& schema, const std::string& key, const json& value) {
    bool described = schema.contains("properties") && schema["properties"].contains(key);
    if (described) check_inner(schema["properties"][key], key, value);
    const json patterns = schema.value("patternProperties", json::object());
    for (const auto& item : patterns.items()) {
      if (!Regex(item.key()).matches(key)) continue;
      described = true;
      check_inner(item.value(), key, value);
    }
    const auto others = schema.find("additionalProperties");
    if (described || others == schema.end()) return;
    if (others->is_boolean()) {
      require(others->get<bool>(), "The key \"{}\" is not allowed.", key);
    } else {
      check_inner(*others, key, value);
    }
  }

  void check_inner(const json& schema, std::string step, const json& value) {
    path_.push_back(std::move(step));
    check(schema, value);
    path_.pop_back();
  }

  void require_members(const json& names, const json& object, std::string_view why) {
    for (const json& name : names) {
      require(object.contains(name.get<std::string>()), "The key {} is missing{}.", name.dump(), why);
    }
  }

  template <typename... Args>
  void require(bool holds, fmt::format_string<Args...> description, Args&&... args) {
    if (!holds) violations_.push_back({path_, fmt::format(description, std::forward<Args>(args)...)});
  }

  const json& root_;
  std::vector<std::string> path_;
  std::vector<SchemaViolation> violations_;
};

}  // namespace

json bundled_schema(const std::string& name) { return json::parse(embedded_text(schema_files(), name)); }

std::vector<SchemaViolation> schema_violations(const json& schema, const json& value) {
  SchemaChecker checker(schema);
  checker.check(schema, value);
  return checker.take();
}

}  // namespace tilesweep
