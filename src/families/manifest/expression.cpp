#include "families/manifest/expression.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>

#include "support/error.h"

namespace tilesweep::manifest {
namespace {

// It also bounds how deep parsing and evaluation recurse.
constexpr std::size_t kMaxExpressionBytes = 1000;
// Values stay below 2^kValueBits, which every reader of JSON holds exactly. So no step overflows a Wide.
constexpr int kValueBits = 53;
constexpr std::int64_t kValueLimit = std::int64_t{1} << kValueBits;

using Wide = __int128;
using Term = std::function<std::int64_t(const Values&, const Sizes&)>;

// Thrown by a step that has no result.
struct Undefined {};

Wide divisor(Wide b) { return b != 0 ? b : throw Undefined(); }
Wide shift_count(Wide b) { return b >= 0 ? std::min<Wide>(b, kValueBits) : throw Undefined(); }

struct Operator {
  std::string_view name;
  int precedence;
  Wide (*apply)(Wide, Wide);  // Null for those that may skip their right side.
};

// Each name comes before the shorter ones that it starts with.
constexpr auto kOperators = std::to_array<Operator>({
    {"||", 1, nullptr},
    {"&&", 2, nullptr},
    {"|", 3, [](Wide a, Wide b) -> Wide { return a | b; }},
    {"&", 4, [](Wide a, Wide b) -> Wide { return a & b; }},
    {"==", 5, [](Wide a, Wide b) -> Wide { return a == b; }},
    {"!=", 5, [](Wide a, Wide b) -> Wide { return a != b; }},
    {"<<", 7, [](Wide a, Wide b) -> Wide { return a << shift_count(b); }},
    {">>", 7, [](Wide a, Wide b) -> Wide { return a >> shift_count(b); }},
    {"<=", 6, [](Wide a, Wide b) -> Wide { return a <= b; }},
    {">=", 6, [](Wide a, Wide b) -> Wide { return a >= b; }},
    {"<", 6, [](Wide a, Wide b) -> Wide { return a < b; }},
    {">", 6, [](Wide a, Wide b) -> Wide { return a > b; }},
    {"+", 8, [](Wide a, Wide b) -> Wide { return a + b; }},
    {"-", 8, [](Wide a, Wide b) -> Wide { return a - b; }},
    {"*", 9, [](Wide a, Wide b) -> Wide { return a * b; }},
    {"//", 9, [](Wide a, Wide b) -> Wide { return a / divisor(b); }},
    {"/", 9, [](Wide a, Wide b) -> Wide { return a / divisor(b); }},
    {"%", 9, [](Wide a, Wide b) -> Wide { return a % divisor(b); }},
});

constexpr auto kFunctions = std::to_array<Operator>({
    {"cdiv", 0, [](Wide a, Wide b) -> Wide { return a / divisor(b) + (a % b * b > 0 ? 1 : 0); }},
    {"min", 0, [](Wide a, Wide b) -> Wide { return std::min(a, b); }},
    {"max", 0, [](Wide a, Wide b) -> Wide { return std::max(a, b); }},
});

Term constant(std::int64_t value) {
  return [value](const Values&, const Sizes&) { return value; };
}

Term key_field(std::string_view field) {
  return [name = std::string(field)](const Values&, const Sizes& sizes) -> std::int64_t {
    const std::optional<std::string_view> value = sizes.key.find(name);
    if (!value) throw Undefined();
    if (value == "true" || value == "false") return value == "true" ? 1 : 0;
    const std::int64_t number = sizes.key.integer(name, -1);
    return number >= 0 ? number : value_code(*value);
  };
}

Term combined(const Operator& op, Term left, Term right) {
  return [&op, left = std::move(left), right = std::move(right)](const Values& values, const Sizes& sizes) {
    const std::int64_t a = left(values, sizes);
    if (op.apply == nullptr) {
      return std::int64_t{op.name == "||" ? a != 0 || right(values, sizes) != 0
                                          : a != 0 && right(values, sizes) != 0};
    }
    const Wide result = op.apply(a, right(values, sizes));
    if (result <= -kValueLimit || result >= kValueLimit) throw Undefined();
    return static_cast<std::int64_t>(result);
  };
}

// Precedence climbing. `variable` gives the term for a name or for quoted text, and a UsageError says what is
// wrong.
class TermParser {
 public:
  TermParser(std::string_view text, std::function<Term(std::string_view)> variable)
      : rest_(text), variable_(std::move(variable)) {}

  Term whole() {
    Term term = conditional();
    if (!at("") || !rest_.empty()) throw expected("an operator");
    return term;
  }

 private:
  Term conditional() {
    Term condition = binary(1);
    if (!take("?")) return condition;
    Term yes = conditional();
    require(":");
    return [condition = std::move(condition), yes = std::move(yes), no = conditional()](const Values& values,
                                                                                        const Sizes& sizes) {
      return (condition(values, sizes) != 0 ? yes : no)(values, sizes);
    };
  }

  Term binary(int least_precedence) {
    Term left = operand();
    while (true) {
      const auto* op = std::ranges::find_if(kOperators, [&](const Operator& next) { return at(next.name); });
      if (op == kOperators.end() || op->precedence < least_precedence) return left;
      require(op->name);
      left = combined(*op, std::move(left), binary(op->precedence + 1));
    }
  }

  Term operand() {
    if (take("-")) return [term = operand()](const auto&... inputs) { return -term(inputs...); };
    if (take("!")) return [term = operand()](const auto&... inputs) { return term(inputs...) == 0 ? 1 : 0; };
    if (take("(")) return enclosed_until(")");
    if (rest_.find_first_of("0123456789") == 0) return literal();
    if (rest_.find_first_of("'\"") == 0) return quoted();
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string_view name(rest_.begin(), std::ranges::find_if_not(rest_, in_name));
    if (name.empty()) throw expected("a value");
    rest_.remove_prefix(name.size());
    const auto* function = std::ranges::find(kFunctions, name, &Operator::name);
    if (function == kFunctions.end() || !take("(")) return variable_(name);
    Term first = enclosed_until(",");
    return combined(*function, std::move(first), enclosed_until(")"));
  }

  // It is read as a real number, so that 1e6 is a million.
  Term literal() {
    double number = 0;
    const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc() || number != std::trunc(number) || number >= kValueLimit) {
      throw expected(fmt::format("a whole number below 2^{}", kValueBits));
    }
    rest_.remove_prefix(stop - rest_.data());
    return constant(static_cast<std::int64_t>(number));
  }

  Term quoted() {
    const std::size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) throw expected("a closing quote");
    const std::string_view text = rest_.substr(0, end + 1);
    rest_.remove_prefix(text.size());
    return variable_(text);
  }

  Term enclosed_until(std::string_view end) {
    Term term = conditional();
    require(end);
    return term;
  }

  bool at(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(' ')));
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!at(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) throw expected(fmt::format("\"{}\"", token));
  }

  UsageError expected(std::string_view what) const {
    return UsageError("needs {} at {}", what, rest_.empty() ? "its end" : fmt::format("\"{}\"", rest_));
  }

  std::string_view rest_;
  std::function<Term(std::string_view)> variable_;
};

}  // namespace

Sizes::Sizes(const Problem& problem)
    : m(problem.m),
      n(problem.key.integer(kFieldN, 1)),
      k(problem.key.integer(kFieldK, 1)),
      key(problem.key) {}

struct Expression::Tree {
  std::vector<std::string> names;  // Of all the kernel's parameters.
  Term root;
};

Expression::Expression(std::string field, std::string text, const std::vector<Parameter>& parameters,
                       const IsField& is_field)
    : field_(std::move(field)), text_(std::move(text)) {
  if (text_.size() > kMaxExpressionBytes) {
    throw UsageError("{}: longer than the limit of {} characters", field_, kMaxExpressionBytes);
  }
  std::ranges::replace_if(
      text_, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  std::vector<std::string> names(parameters.size());
  std::ranges::transform(parameters, names.begin(), &Parameter::name);

  const auto variable = [&](std::string_view name) -> Term {
    if (const std::size_t axis = std::string_view("MNKmnk").find(name); name.size() == 1 && axis < 6) {
      uses_shape_ = true;
      uses_m_ = uses_m_ || axis % 3 == 0;
      return [axis](const Values&, const Sizes& sizes) {
        return std::array{sizes.m, sizes.n, sizes.k}[axis % 3];
      };
    }
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      if (is_field && name == "None") return constant(value_code(nullptr));
      if (is_field && name.find_first_of("'\"") == 0)
        return constant(value_code(name.substr(1, name.size() - 2)));
      if (!is_field || !is_field(name))
        throw UsageError("names {}, which is not M, N, K{} or one of params", name,
                         is_field ? ", a field" : "");
      uses_shape_ = true;
      return key_field(name);
    }
    if (std::ranges::any_of(parameters[found - names.begin()].spellings, &nlohmann::json::is_number_float))
      throw UsageError("names {}, whose values are not whole numbers", name);
    if (std::ranges::find(parameters_, name) == parameters_.end()) parameters_.emplace_back(name);
    return [index = found - names.begin()](const Values& values, const Sizes&) { return values.at(index); };
  };
  try {
    tree_ = std::make_shared<Tree>(Tree{names, TermParser(text_, variable).whole()});
  } catch (const UsageError& error) {
    throw UsageError("{}: \"{}\" {}", field_, text_, error.what());
  }
  std::ranges::sort(parameters_);
}

std::int64_t Expression::operator()(const Values& values, const Sizes& sizes) const {
  try {
    return tree_->root(values, sizes);
  } catch (const Undefined&) {
    throw UsageError("{}: \"{}\" divides by zero, overflows or shifts by less than 0 when ({}) is ({})",
                     field_, text_, fmt::join(tree_->names, ", "), fmt::join(values, ", "));
  }
}

}  // namespace tilesweep::manifest
