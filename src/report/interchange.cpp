#include "report/interchange.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "report/labels.h"

namespace tilesweep {
namespace {

// Quoted, and with an apostrophe before what a spreadsheet would run as a formula.
std::string csv_text(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char letter : text) {
    if (letter == '"') cell += '"';
    cell += letter;
  }
  return cell += '"';
}

std::string_view t4_invalidity(Status status) {
  switch (status) {
    case Status::ok:
      return "correct";
    case Status::wrong:
      return "correctness";
    case Status::timeout:
      return "timeout";
    case Status::compile_error:
      return "compile";
    case Status::crash:
    case Status::launch_error:
      break;
  }
  return "runtime";
}

nlohmann::json t4_result(const Measurement& measurement) {
  using nlohmann::json;
  const bool ok = measurement.status == Status::ok;
  json result{{"configuration", json::parse(measurement.config)},
              {"invalidity", t4_invalidity(measurement.status)},
              {"correctness", ok ? 1 : 0},
              {"objectives", json::array({"time"})},
              {"times", {{"runtimes", json::array()}}},
              {"measurements", json::array()}};
  if (ok) {
    const double milliseconds = measurement.time_us / 1000;
    result["times"]["runtimes"].push_back(milliseconds);
    result["measurements"].push_back({{"name", "time"}, {"value", milliseconds}, {"unit", "ms"}});
  }
  return result;
}

}  // namespace

std::int64_t write_csv(const Database& database, Selection selection, std::FILE* out) {
  selection.detail = Detail::all;
  std::int64_t problems = 0;
  fmt::print(out,
             "device,family,m,n,k,config,status,time_us,dtype,bias,groups,model,method,spread,samples,log,"
             "driver,compiler,kernel_hash,key\r\n");
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    const Problem& problem = results.problem;
    const TableShape shape = table_shape(problem.key);
    const ProblemVariant variant = problem_variant(problem.key);
    const DeviceInfo& device = provenance.device;
    const std::string start = fmt::format("{},{},{},{},{}", csv_text(device.name), csv_text(problem.family),
                                          problem.m, shape.n, shape.k);
    const std::string middle = fmt::format("{},{:d},{},{}", variant.dtype, variant.bias, variant.groups,
                                           csv_text(device_model(device)));
    const std::string end = fmt::format("{},{},{},{}", csv_text(device.driver), csv_text(device.compiler),
                                        csv_text(provenance.kernel_hash), csv_text(problem.key.text()));
    for (const Measurement& row : results.measurements) {
      fmt::print(out, "{},{},{},{},{},{},{},{},{},{}\r\n", start, csv_text(row.config),
                 status_name(row.status), row.status == Status::ok ? fmt::to_string(row.time_us) : "", middle,
                 method_name(row.method), row.spread, row.samples, csv_text(row.log), end);
    }
    ++problems;
  });
  return problems;
}

std::int64_t write_t4(const Database& database, Selection selection, std::FILE* out) {
  selection.detail = Detail::all;
  std::int64_t problems = 0;
  const char* separator = "";
  fmt::print(out, R"({{"schema_version":"1.0.0","results":[)");
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    const nlohmann::json problem = problem_json(provenance.device, results.problem);
    for (const Measurement& measurement : results.measurements) {
      nlohmann::json result = t4_result(measurement);
      result["problem"] = problem;
      fmt::print(out, "{}\n{}", std::exchange(separator, ","), json_text(result));
    }
    ++problems;
  });
  fmt::print(out, "\n]}}\n");
  return problems;
}

}  // namespace tilesweep
