#include "configs/validate/formats.h"

#include <fmt/format.h>

namespace tilesweep {
namespace {

const char* severity_name(Severity severity) { return severity == Severity::error ? "error" : "warning"; }

std::string totals_line(const Validation& validation) {
  const auto counted = [](int count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  return fmt::format("{} checked, {} skipped: {}, {}\n", counted(validation.tables, "table"),
                     counted(validation.skipped, "other JSON file"),
                     counted(validation.count(Severity::error), "error"),
                     counted(validation.count(Severity::warning), "warning"));
}

std::string percent_encoded(std::string_view text, std::string_view reserved) {
  std::string encoded;
  for (const char c : text) {
    encoded +=
        reserved.find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("%{:02X}", int{c});
  }
  return encoded;
}

}  // namespace

std::string validation_text(const Validation& validation) {
  std::string text;
  for (const Finding& finding : validation.findings) {
    text += fmt::format("{}:{}: {}: {} [{}]\n", escape_controls(finding.file), finding.line,
                        severity_name(finding.severity), finding.explanation(), finding.rule);
  }
  return text + totals_line(validation);
}

std::string validation_json(const Validation& validation) {
  using Json = nlohmann::ordered_json;
  Json findings = Json::array();
  for (const Finding& finding : validation.findings) {
    findings.push_back({{"file", finding.file},
                        {"line", finding.line},
                        {"key", finding.key},
                        {"severity", severity_name(finding.severity)},
                        {"rule", finding.rule},
                        {"message", finding.message},
                        {"remedy", finding.remedy}});
  }
  const Json report{{"findings", std::move(findings)},
                    {"tables", validation.tables},
                    {"skipped", validation.skipped},
                    {"errors", validation.count(Severity::error)},
                    {"warnings", validation.count(Severity::warning)}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string validation_annotations(const Validation& validation) {
  std::string text;
  for (const Finding& finding : validation.findings) {
    text += fmt::format("::{} file={},line={},title={}::{}\n", severity_name(finding.severity),
                        percent_encoded(finding.file, "%\r\n:,"), finding.line, finding.rule,
                        percent_encoded(finding.explanation(), "%"));
  }
  return text + totals_line(validation);
}

}  // namespace tilesweep
