#include "families/manifest/expression.h"

#include <fmt/ranges.h>
#include <muParser.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <mutex>

namespace tilesweep::manifest {
namespace {

// muparser works in doubles. A step that has no exact integer result gives NaN, which later steps pass on.
constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();
constexpr double kLargestExact = 0x1p53;

double exact(double value) {
  return std::abs(value) < kLargestExact && value == std::trunc(value) ? value : kUndefined;
}
double if_defined(double a, double b, double result) {
  return std::isnan(exact(a) + exact(b)) ? kUndefined : result;
}
double truth(double a, double b, bool holds) { return if_defined(a, b, holds ? 1 : 0); }
double quotient(double a, double b) { return exact((a - std::fmod(a, b)) / b); }
std::int64_t bits_of(double value) { return std::isnan(exact(value)) ? 0 : static_cast<std::int64_t>(value); }
double from_bits(double a, double b, std::int64_t bits) {
  return if_defined(a, b, static_cast<double>(bits));
}

struct Operator {
  const char* name;
  unsigned precedence;
  double (*apply)(double, double);
};

constexpr int kUnaryPrecedence = 10;
constexpr std::array kOperators{
    Operator{"||", 1, [](double a, double b) { return std::abs(a) > 0 ? 1 : truth(a, b, b != 0); }},
    Operator{"&&", 2, [](double a, double b) { return a == 0 ? 0 : truth(a, b, b != 0); }},
    Operator{"|", 3, [](double a, double b) { return from_bits(a, b, bits_of(a) | bits_of(b)); }},
    Operator{"&", 4, [](double a, double b) { return from_bits(a, b, bits_of(a) & bits_of(b)); }},
    Operator{"==", 5, [](double a, double b) { return truth(a, b, a == b); }},
    Operator{"!=", 5, [](double a, double b) { return truth(a, b, a != b); }},
    Operator{"<", 6, [](double a, double b) { return truth(a, b, a < b); }},
    Operator{"<=", 6, [](double a, double b) { return truth(a, b, a <= b); }},
    Operator{">", 6, [](double a, double b) { return truth(a, b, a > b); }},
    Operator{">=", 6, [](double a, double b) { return truth(a, b, a >= b); }},
    Operator{"<<", 7, [](double a, double b) { return exact(a * std::exp2(b)); }},
    Operator{">>", 7, [](double a, double b) { return exact(std::floor(a / std::exp2(b))); }},
    Operator{"+", 8, [](double a, double b) { return exact(a + b); }},
    Operator{"-", 8, [](double a, double b) { return exact(a - b); }},
    Operator{"*", 9, [](double a, double b) { return exact(a * b); }},
    Operator{"/", 9, quotient},
    Operator{"//", 9, quotient},
    Operator{"%", 9, [](double a, double b) { return exact(std::fmod(a, b)); }},
};

// muparser's own operators divide as reals, lack %, and would take a mistyped == for an assignment.
void define_integer_language(mu::Parser& parser) {
  parser.EnableBuiltInOprt(false);
  parser.ClearFun();
  parser.ClearConst();
  parser.ClearInfixOprt();
  parser.DefineOprtChars("|&=!<>+-*/%");
  for (const Operator& op : kOperators) parser.DefineOprt(op.name, op.apply, op.precedence);
  parser.DefineInfixOprt(
      "-", [](double a) { return -a; }, kUnaryPrecedence);
  parser.DefineInfixOprt(
      "!", [](double a) { return truth(a, a, a == 0); }, kUnaryPrecedence);
  parser.DefineFun(
      "cdiv", +[](double a, double b) { return quotient(a + b - 1, b); });
  parser.DefineFun(
      "min", +[](double a, double b) { return if_defined(a, b, std::min(a, b)); });
  parser.DefineFun(
      "max", +[](double a, double b) { return if_defined(a, b, std::max(a, b)); });
}

}  // namespace

// The parser reads its variables in place, so it serves one thread at a time.
struct Expression::Evaluator {
  std::mutex mutex;
  mu::Parser parser;
  std::vector<std::string> names;
  std::vector<double> values;
  std::array<double, 3> shape{};
};

Expression::Expression(std::string field, std::string text, const std::vector<Parameter>& parameters)
    : field_(std::move(field)), text_(std::move(text)), evaluator_(std::make_shared<Evaluator>()) {
  auto& [mutex, parser, names, values, shape] = *evaluator_;
  values.resize(parameters.size());
  std::ranges::replace_if(
      text_, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  try {
    define_integer_language(parser);
    for (std::size_t i = 0; i < parameters.size(); ++i)
      parser.DefineVar(names.emplace_back(parameters[i].name), &values[i]);
    for (std::size_t i = 0; i < shape.size(); ++i) {
      for (const char name : {"MNK"[i], "mnk"[i]}) parser.DefineVar({name}, &shape[i]);
    }
    parser.SetExpr(text_);
    for (const auto& [name, address] : mu::varmap_type(parser.GetUsedVar())) {
      if (address == nullptr) {
        throw UsageError("{}: \"{}\" names {}, which is not M, N, K or one of params", field_, text_, name);
      }
      if (std::ranges::find(names, name) == names.end()) {
        uses_shape_ = true;
      } else {
        parameters_.push_back(name);
      }
    }
    parser.Eval();
    if (parser.GetNumResults() != 1)
      throw UsageError("{}: \"{}\" is more than one expression", field_, text_);
  } catch (const mu::ParserError& error) {
    throw UsageError("{}: cannot read \"{}\": {}", field_, text_, error.GetMsg());
  }
}

std::int64_t Expression::operator()(const Values& values, const Call& call) const {
  const std::lock_guard lock(evaluator_->mutex);
  std::ranges::copy(values, evaluator_->values.begin());
  evaluator_->shape = {static_cast<double>(call.m), static_cast<double>(call.n), static_cast<double>(call.k)};
  const double result = exact(evaluator_->parser.Eval());
  if (!std::isnan(result)) return static_cast<std::int64_t>(result);
  throw UsageError("{}: \"{}\" divides by zero, overflows or has a fraction when ({}) is ({})", field_, text_,
                   fmt::join(evaluator_->names, ", "), fmt::join(values, ", "));
}

}  // namespace tilesweep::manifest
