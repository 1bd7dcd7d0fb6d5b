#include "families/manifest/entry_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace tilesweep::manifest {
namespace {

// It includes nothing, since hipRTC has no headers, and prefixes every name, since parameters are macros. The
// namesake of the entry that has no parameters keeps the check well formed where the real one is not in
// scope.
constexpr std::string_view kEntryCheck = R"text(#line 1 "tilesweep's check of the entry"
namespace tilesweep_check {{
template <bool tilesweep_is> struct tilesweep_bool {{ static constexpr bool tilesweep_value = tilesweep_is; }};
template <class tilesweep_t> {device} tilesweep_t tilesweep_make();
{device} int tilesweep_address(const volatile void*);

template <class tilesweep_t, class = int> struct tilesweep_pointer : tilesweep_bool<false> {{}};
template <class tilesweep_t>
struct tilesweep_pointer<tilesweep_t, decltype(tilesweep_address(tilesweep_make<tilesweep_t>()))>
    : tilesweep_bool<true> {{}};

template <class tilesweep_t, class = void> struct tilesweep_size : tilesweep_bool<false> {{}};
template <class tilesweep_t> struct tilesweep_size<tilesweep_t, decltype(void(tilesweep_t() % 2))>
    : tilesweep_bool<sizeof(tilesweep_t) == 4 || sizeof(tilesweep_t) == 8> {{}};

template <class...> struct tilesweep_fits : tilesweep_bool<false> {{}};
template <class tilesweep_r, class tilesweep_a, class tilesweep_w, class tilesweep_d, class tilesweep_m,
          class tilesweep_n, class tilesweep_k>
struct tilesweep_fits<tilesweep_r, tilesweep_a, tilesweep_w, tilesweep_d, tilesweep_m, tilesweep_n, tilesweep_k>
    : tilesweep_bool<!__is_class(tilesweep_r) && tilesweep_pointer<tilesweep_a>::tilesweep_value &&
                     tilesweep_pointer<tilesweep_w>::tilesweep_value &&
                     tilesweep_pointer<tilesweep_d>::tilesweep_value &&
                     tilesweep_size<tilesweep_m>::tilesweep_value &&
                     tilesweep_size<tilesweep_n>::tilesweep_value &&
                     tilesweep_size<tilesweep_k>::tilesweep_value> {{}};

template <class tilesweep_r, class tilesweep_a, class... tilesweep_p>
{device} tilesweep_fits<tilesweep_r, tilesweep_a, tilesweep_p...>
tilesweep_judge(tilesweep_bool<true>, tilesweep_r (*)(tilesweep_a, tilesweep_p...));
{device} void {entry}();
}}
using namespace tilesweep_check;
{open}
template <class tilesweep_t> {device} auto tilesweep_verdict(tilesweep_t tilesweep_x, int)
    -> decltype(tilesweep_judge(tilesweep_x, &{scope}{entry}));
template <class tilesweep_t> {device} tilesweep_t tilesweep_verdict(tilesweep_t, long);
using tilesweep_signature = decltype(tilesweep_verdict(tilesweep_bool<true>(), 0));
static_assert(tilesweep_signature::tilesweep_value, "the entry {entry} has the wrong signature: it must be "
              "{global}void {entry}(const T* a, const T* w, T* d, long long m, long long n, long long k)");
{close}
)text";

bool is_word_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

// Removes and returns the next word, literal, comment, directive or other character.
std::string_view take_token(std::string_view& text) {
  std::size_t end = 1;
  if (text.starts_with("/*")) {
    end = std::min(text.find("*/", 2), text.size()) + 2;
  } else if (text.starts_with("//") || text.front() == '#') {
    while (end < text.size() && (text[end] != '\n' || text[end - 1] == '\\')) ++end;
  } else if (text.front() == '"' || text.front() == '\'') {
    while (end < text.size() && text[end] != text.front() && text[end] != '\n')
      end += text[end] == '\\' ? 2 : 1;
    ++end;
  } else if (is_word_character(text.front())) {
    while (end < text.size() && is_word_character(text[end])) ++end;
  }
  const std::string_view token = text.substr(0, end);
  text.remove_prefix(token.size());
  return token;
}

// The heads, such as "namespace a", of the namespaces in which the text declares `entry` as extern "C".
std::vector<std::string> namespaces_around(std::string_view text, std::string_view entry) {
  constexpr std::string_view kLinkage = "extern \"C\" ";
  std::vector<std::string> open;  // What stands before each open brace.
  std::string statement;
  const auto is_c = [&](const std::string& head) { return head.find(kLinkage) != std::string::npos; };
  while (!text.empty()) {
    const std::string_view token = take_token(text);
    if (token == "(" && (' ' + statement).ends_with(fmt::format(" {} ", entry)) &&
        (is_c(statement) || std::ranges::count(open, kLinkage) > 0)) {
      std::erase(open, kLinkage);
      const bool in_namespaces = std::ranges::all_of(open, [](const std::string& head) {
        return head.starts_with("namespace ") || head.starts_with("inline namespace ");
      });
      return in_namespaces ? open : std::vector<std::string>();
    }
    if (token == "{") open.push_back(statement);
    if (token == "}" && !open.empty()) open.pop_back();
    if (token == "{" || token == "}" || token == ";") {
      statement.clear();
    } else if (token == ":" && statement.ends_with(": ")) {
      statement.insert(statement.size() - 1, token);
    } else if (std::isspace(static_cast<unsigned char>(token.front())) == 0 && token.front() != '#' &&
               token.front() != '/') {
      statement.append(token).push_back(' ');
    }
  }
  return {};
}

}  // namespace

std::string entry_check(const Source& source, const std::string& entry, bool on_gpu) {
  std::vector<std::string> namespaces;
  for (const auto& [name, header] : source.headers) {
    if (namespaces.empty()) namespaces = namespaces_around(header, entry);
  }
  std::string open;
  for (const std::string& head : namespaces) open += head + "{ ";
  return fmt::format(kEntryCheck, fmt::arg("entry", entry), fmt::arg("device", on_gpu ? "__device__" : ""),
                     fmt::arg("global", on_gpu ? "__global__ " : ""), fmt::arg("open", open),
                     fmt::arg("scope", namespaces.empty() ? "::" : ""),
                     fmt::arg("close", std::string(namespaces.size(), '}')));
}

}  // namespace tilesweep::manifest
