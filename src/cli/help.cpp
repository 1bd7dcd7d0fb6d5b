#include "cli/help.h"

#include <algorithm>
#include <map>

#include "families/family.h"
#include "problem/text.h"

namespace tilesweep::cli {
namespace {

const std::map<std::string, std::vector<const char*>>& examples() {
  static const std::map<std::string, std::vector<const char*>> by_command{
      {"tilesweep",
       {"tune --model config.json", "export-configs --out tables",
        "bench --configs tables --model config.json", "tune --help"}},
      {"tune",
       {"tune --shape 16x4096x4096", "tune --family GEMM-A8W8 --nk 6144x4096 --max-m 2048",
        "tune --model config.json --tp 2 --budget 5m", "tune --shapes misses.csv --layers",
        "tune --kernel manifest.json --shape 64x512x512", "tune --kernel mine.py --nk 4096x4096"}},
      {"export-configs",
       {"export-configs --out tables",
        "export-configs --db all.db --device h100 --out tables --bounds standard"}},
      {"lookup",
       {"lookup --configs tables --family GEMM-A16W16 --m 48 --n 4096 --k 4096",
        "lookup --configs aiter/configs --arch gfx942 --family GEMM-A8W8 --m 16"}},
      {"validate-config-schema", {"validate-config-schema tables --strict"}},
      {"bench", {"bench --shape 16x4096x4096", "bench --nk 6144x4096 --configs tables --against old-tables"}},
      {"report", {"report --out report.html"}},
      {"db", {"db summary", "db best", "db merge --db all.db a.db b.db"}},
      {"best", {"db best --family GEMM-A8W8", "db best --shape 16x4096x4096 --top 10"}},
      {"merge", {"db merge --db all.db a.db b.db"}},
      {"compare", {"db compare --db new.db --baseline old.db"}},
      {"export", {"db export > results.csv"}},
      {"completion",
       {"completion bash > ~/.local/share/bash-completion/completions/tilesweep",
        "completion zsh > \"${fpath[1]}/_tilesweep\"",
        "completion fish > ~/.config/fish/completions/tilesweep.fish"}},
  };
  return by_command;
}

std::string footer_of(const CLI::App& command) {
  std::string text;
  if (command.get_parent() == nullptr || command.get_option_no_throw("--family") != nullptr) {
    text += "Families:\n";
    for (const Family& family : bundled_families())
      text += fmt::format("  {:30}{}\n", family.name, family.operation->traits().summary);
  }
  if (const auto lines = examples().find(command.get_name()); lines != examples().end()) {
    text += text.empty() ? "Examples:\n" : "\nExamples:\n";
    for (const char* line : lines->second) text += fmt::format("  tilesweep {}\n", line);
  }
  return text;
}

// The fewest letters to insert, delete, replace or swap with a neighbour.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector table(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& least = table[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min(
          {table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, table[i - 2][j - 2] + 1);
    }
  }
  return table.back().back();
}

std::string bare_name(std::string_view word) {
  constexpr std::size_t kLongestName = 64;
  return lower_case(word.substr(std::min(word.size(), word.find_first_not_of('-')), kLongestName));
}

// Empty if no name is near. One that was cut short, or spelt out further, counts as near.
std::string nearest_name(const std::string& word, const std::vector<std::string>& names) {
  const std::string typed = bare_name(word);
  // A letter costs 2, so that another ending can cost more than one letter and less than two.
  constexpr std::size_t kOtherEnding = 3;
  std::size_t least = 2 * std::max<std::size_t>(1, typed.size() / 3) + 2;
  std::string nearest;
  for (const std::string& name : names) {
    const std::string known = bare_name(name);
    const bool same_start =
        std::min(typed.size(), known.size()) >= 3 && (known.starts_with(typed) || typed.starts_with(known));
    const std::size_t cost = std::min(2 * edit_distance(typed, known), same_start ? kOtherEnding : least);
    if (cost >= least) continue;
    least = cost;
    nearest = name;
  }
  return nearest;
}

}  // namespace

void add_examples(CLI::App& program) {
  program.footer([&program] { return footer_of(program); });
  for (CLI::App* command : program.get_subcommands([](CLI::App*) { return true; })) add_examples(*command);
}

std::vector<std::string> option_names(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

std::vector<std::string> subcommand_names(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::App* listed :
       command.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); }))
    names.push_back(listed->get_name());
  return names;
}

std::optional<std::string> misspelling(const CLI::App& program) {
  const CLI::App* command = &program;
  std::string path = program.get_name();
  while (command->remaining().empty() && !command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    path += ' ' + command->get_name();
  }
  const std::vector<std::string> words = command->remaining();
  if (words.empty() || words.front() == "--") return std::nullopt;
  const std::string word = words.front().substr(0, words.front().find('='));
  const bool is_option = word.starts_with('-');
  const std::vector<std::string> names = is_option ? option_names(*command) : subcommand_names(*command);
  if (names.empty()) return std::nullopt;
  const std::string nearest = nearest_name(word, names);
  return fmt::format("there is no {} {}; {}", is_option ? "option" : "command", excerpt(word),
                     nearest.empty() ? fmt::format("`{} --help` lists them", path)
                                     : fmt::format("did you mean {}?", nearest));
}

}  // namespace tilesweep::cli
