#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "families/search_space.h"
#include "problem/problem.h"

namespace tilesweep::manifest {

// What an expression can name of a problem.
struct Sizes {
  Sizes() = default;
  Sizes(const Call& call) : m(call.m), n(call.n), k(call.k) {}  // NOLINT(google-explicit-constructor)
  explicit Sizes(const Problem& problem);

  std::int64_t m = 0;
  std::int64_t n = 1;
  std::int64_t k = 0;
  ProblemKey key;
};

// Whether a name is a field of the key. An expression that is given none has no fields and no words.
using IsField = std::function<bool(std::string_view name)>;

// Integer arithmetic with C's operators, `cdiv`, `min` and `max`, over a kernel's parameters, M, N, K and the
// key's fields. Words can be compared with quoted text, and with None.
class Expression {
 public:
  // `field` says where the text stands, in messages. Throws UsageError if it does not parse.
  Expression(std::string field, std::string text, const std::vector<Parameter>& parameters,
             const IsField& is_field = {});

  const std::string& field() const { return field_; }
  const std::string& text() const { return text_; }
  // The parameters that it names.
  const std::vector<std::string>& parameters() const { return parameters_; }
  bool uses_shape() const { return uses_shape_; }
  bool uses_m() const { return uses_m_; }

  // Throws UsageError if the value is not an integer, as after a division by zero.
  std::int64_t operator()(const Values& values, const Sizes& sizes) const;

 private:
  struct Tree;

  std::string field_;
  std::string text_;
  std::vector<std::string> parameters_;
  bool uses_shape_ = false;
  bool uses_m_ = false;
  std::shared_ptr<const Tree> tree_;
};

}  // namespace tilesweep::manifest
