#include "configs/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tilesweep {
namespace {

std::string key_reason(const TableQuery& query, const TableChoice& choice) {
  const std::vector<Span>& spans = choice.table->spans();
  const auto span = std::ranges::find(spans, std::optional(choice.key), &Span::key);
  const char* rule = "no M_LEQ or M_GEQ key matches";
  if (choice.key.kind == Key::Kind::leq) rule = "the lowest M_LEQ key that matches";
  if (choice.key.kind == Key::Kind::geq) rule = "the highest M_GEQ key that matches";
  return fmt::format("{} M = {}{}", rule, query.m,
                     span == spans.end() ? "" : "; it serves " + span->range.text());
}

const char* tuned_reason(const TableChoice& choice) {
  if (!choice.specialised) return "no: the default file serves every N and K";
  if (!choice.tuned) return "no: any is the file's fallback";
  if (choice.estimated)
    return "for this N and K, but estimated at this M: tune it and export again to measure it";
  return "yes";
}

}  // namespace

std::string explanation_line(std::string_view label, const std::string& text) {
  return fmt::format("{:8}{}\n", label, escape_controls(text));
}

std::string explain_config(const nlohmann::json& config) {
  std::string text;
  std::string_view label = "config";
  for (const auto& item : config.items())
    text +=
        explanation_line(std::exchange(label, ""), fmt::format("{} = {}", item.key(), item.value().dump()));
  return text;
}

std::string explain_choice(const TableQuery& query, const TableChoice& choice, const std::string& file,
                           const std::string& caveat) {
  std::string text = explanation_line("file", file);
  for (const std::string& suffix : query.suffixes()) {
    if (choice.set.file(suffix) == choice.file) break;
    text += explanation_line("", "there is no " + choice.set.file(suffix));
  }
  text += explanation_line("key", choice.key.text());
  text += explanation_line("", key_reason(query, choice));
  text += explanation_line("tuned", caveat.empty() ? tuned_reason(choice) : "no: the file is " + caveat);
  if (const TableMeta& meta = choice.meta(); !meta.device.empty())
    text += explanation_line("device", fmt::format("{}, SM count {}", meta.device, meta.sm_count));
  return text + explain_config(choice.config());
}

}  // namespace tilesweep
