#include <nlohmann/json.hpp>

#include "helpers/testing.h"
#include "report/comparison.h"
#include "report/html_report.h"
#include "report/parameter_effects.h"
#include "report/text_table.h"
#include "store/samples.h"

namespace tilesweep::samples {

TEST_CASE("a text table aligns its columns and keeps each row on one line") {
  TextTable table({{"name"}, {"us", Align::right}, {"note"}});
  table.add_row({"a\nb\x1b", "1.5"});
  table.add_row({"longer", "10.25", "x"});
  CHECK(table.text() == "name       us  note\na b       1.5\nlonger  10.25  x\n");
  CHECK(config_summary(R"({"A":1,"B":"x","C":[2,1]})") == "A=1 B=x C=[2,1]");
}

TEST_CASE("a comparison tells regressions from noise") {
  const auto side = [](double time_us, double spread = 0.005, std::vector<Measurement> failures = {}) {
    Verdict verdict{.winner_us = time_us, .winner_spread = spread};
    if (time_us > 0) verdict.winner = tile(failures.empty() ? 16 : 32);
    return Outcomes{{shape(1), {shape(1), std::move(failures), verdict}}};
  };
  const auto trend = [&](const Outcomes& after) {
    return compare_outcomes(side(100), after, 0.05).at(0).trend;
  };
  CHECK(trend(side(104)) == Trend::level);
  CHECK(trend(side(106)) == Trend::slower);
  CHECK(trend(side(106, 0.1)) == Trend::level);
  CHECK(trend(side(90)) == Trend::faster);
  CHECK(trend(side(0)) == Trend::broken);
  CHECK(trend(side(90, 0, {failed(16, Status::wrong)})) == Trend::broken);
  CHECK(trend(side(100, 0, {failed(64, Status::wrong)})) == Trend::level);
  CHECK_FALSE(compare_outcomes(side(0), side(0), 0.05).at(0).regressed());
  CHECK(compare_outcomes(side(100), {}, 0.05).empty());
}

TEST_CASE("the parameter that decides the time comes first") {
  ProblemResults results{.problem = shape(1)};
  for (const int big : {1, 2, 16}) {
    for (const int small : {0, 1}) {
      results.measurements.push_back(
          {.config = nlohmann::json{{"a_small", small}, {"big", big}, {"fixed", 7}}.dump(),
           .time_us = big * (1 + 0.1 * small)});
    }
  }
  results.verdict = {.winner = results.measurements[0].config};
  results.measurements.push_back({.config = R"({"big":99})", .status = Status::wrong, .time_us = 0.1});
  ParameterEffects effects;
  effects.add(results);
  const nlohmann::json ranked = effects.to_json();
  REQUIRE(ranked.size() == 2);
  CHECK(ranked[0]["name"] == "big");
  CHECK(ranked[0]["slowdown"].get<double>() == Approx(16));
  CHECK(ranked[0]["values"].size() == 3);
  CHECK(ranked[0]["values"][0]["wins"] == 1);
  CHECK(ranked[0]["values"][1]["value"] == 2);
  CHECK(ranked[1]["slowdown"].get<double>() == Approx(1.1));
}

TEST_CASE("a value's wins are those that the table of problems shows") {
  ParameterEffects effects;
  effects.add({shape(1),
               {timed(16, 1), timed(32, 2), timed(64, 0.9, Method::screened)},
               Verdict{.winner = tile(16)}});
  effects.add({shape(2), {timed(32, 1)}, Verdict{.winner = tile(32)}});
  effects.add({shape(3), {timed(128, 1)}, Verdict{.winner = tile(128)}});
  std::vector<std::tuple<int, int, int, double>> shown;
  const nlohmann::json values = effects.to_json()[0]["values"];
  for (const nlohmann::json& value : values)
    shown.emplace_back(value["value"], value["wins"], value["problems"], value["slowdown"]);
  CHECK(shown == decltype(shown){{16, 1, 1, 1.0}, {32, 1, 2, 2.0}, {64, 0, 1, 1.0}, {128, 1, 1, 1.0}});
}

TEST_CASE("a slower kernel does not count against its parameters' values") {
  const std::string winner = R"({"kernel":"fast","tile":1})";
  ParameterEffects effects;
  effects.add({shape(1),
               {{.config = winner, .time_us = 1}, {.config = R"({"kernel":"slow","tile":2})", .time_us = 3}},
               Verdict{.winner = winner}});
  REQUIRE(effects.to_json().size() == 1);
  CHECK(effects.to_json()[0]["name"] == "kernel");
}

TEST_CASE("the report has the floor, groups failures, and keeps logs out of its markup") {
  const ScratchFolder folder;
  Database database(folder / "a.db", Access::tune);
  for (const int m : {1, 4096}) {
    database.record(gpu(), shape(m, 4096, 4096),
                    std::vector{timed(16, 200),
                                failed(32, Status::wrong, fmt::format("row {} </script><!-- {{data}}", m))});
    database.record(gpu(), shape(m, 4096, 4096), Verdict{.winner = tile(16), .sm_clock_mhz = 1830});
  }
  const nlohmann::json sections = report_sections(database, {});
  REQUIRE(sections.size() == 1);
  // 33.6 MB at 3 TB/s, and 137 GFLOP at 989 TFLOP/s.
  CHECK(sections[0]["problems"][0]["floor"].get<double>() == Approx(11.19).epsilon(0.001));
  CHECK(sections[0]["problems"][1]["floor"].get<double>() == Approx(138.9).epsilon(0.001));
  REQUIRE(sections[0]["failures"].size() == 1);
  CHECK(sections[0]["failures"][0]["count"] == 2);

  const std::string page = report_html(sections);
  const std::size_t start = page.find('>', page.find("id=\"sections\"")) + 1;
  CHECK(nlohmann::json::parse(page.substr(start, page.find('<', start) - start)) == sections);
}

}  // namespace tilesweep::samples
