// Shell completion. The shells' scripts only call `tilesweep complete`, so they never fall behind the
// options.
#include <fmt/format.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/help.h"
#include "families/family.h"
#include "problem/text.h"
#include "support/embedded.h"
#include "support/process.h"

namespace tilesweep {

std::span<const EmbeddedFile> completion_scripts();

namespace cli {
namespace {

// Empty if the option takes free text or a file.
std::vector<std::string> values_of(const CLI::Option& option) {
  std::vector<std::string> values;
  const std::string name = option.get_name();
  if (name == "--family") {
    for (const Family& family : bundled_families()) values.push_back(family.name);
  }
  if (name == "--dtype") values = {"bf16", "fp16", "fp32"};
  if (name == "--bounds") values = {"standard"};
  if (name == "--device" && option.get_default_str() == "auto") values = {"auto", "cpu", "cuda:0", "hip:0"};
  // CLI11 shows a list of choices as "TEXT:{a,b}".
  const std::string type = option.get_type_name();
  if (const std::size_t open = type.find('{'); open != std::string::npos && type.ends_with('}')) {
    for (const std::string_view value :
         split_at(std::string_view(type).substr(open + 1, type.size() - open - 2), ","))
      values.emplace_back(value);
  }
  return values;
}

// What can follow `before`, of the kind that `word` has begun.
std::vector<std::string> next_words(const CLI::App& program, std::vector<std::string> before,
                                    const std::string& word) {
  std::erase(before, "=");  // Bash makes three words of "--a=b".
  const CLI::App* command = &program;
  for (const std::string& earlier : before) {
    if (std::ranges::count(subcommand_names(*command), earlier) > 0)
      command = command->get_subcommand(earlier);
  }
  const bool after_option = !before.empty() && before.back().starts_with("--");
  const CLI::Option* option = after_option ? command->get_option_no_throw(before.back()) : nullptr;
  if (option != nullptr && option->get_items_expected_max() > 0) return values_of(*option);
  if (word.starts_with('-')) return option_names(*command);
  const auto positionals = command->get_options([](const CLI::Option* one) { return one->get_positional(); });
  return positionals.empty() ? subcommand_names(*command) : values_of(*positionals.front());
}

// `line` holds the words after the program's name, one a line, and last the one to complete.
void print_completions(const CLI::App& program, const std::string& line) {
  const std::vector<std::string_view> words = split_at(line, "\n");
  std::vector<std::string> before(words.begin(), words.end() - 1);
  std::string word(words.back());
  std::string kept;
  if (const std::size_t equals = word.find('='); equals != std::string::npos) {
    if (equals > 0) {
      before.push_back(word.substr(0, equals));
      kept = word.substr(0, equals + 1);
    }
    word.erase(0, equals + 1);
  }
  for (const std::string& next : next_words(program, before, word)) {
    if (lower_case(next).starts_with(lower_case(word))) fmt::print("{}{}\n", kept, next);
  }
}

const Command completion_command([](CLI::App& program) {
  CLI::App* script =
      program.add_subcommand("completion", "Print the script that completes commands in a shell");
  const CLI::Option* shell =
      script->add_option("SHELL", "The shell")->required()->check(CLI::IsMember({"bash", "fish", "zsh"}));
  script->callback([shell] {
    fmt::print("{}", embedded_text(completion_scripts(), "tilesweep." + shell->as<std::string>()));
  });

  // The words come on standard input, where the parser cannot take them for its own.
  program.add_subcommand("complete")->group("")->callback([&program] {
    std::string line;
    while (read_available(STDIN_FILENO, line)) {
    }
    if (line.ends_with('\n')) line.pop_back();
    print_completions(program, line);
  });
});

}  // namespace
}  // namespace cli
}  // namespace tilesweep
