#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "families/search_space.h"

namespace tilesweep::manifest {

// Integer arithmetic with C's operators, `cdiv`, `min` and `max`, over a kernel's parameters and M, N and K.
class Expression {
 public:
  // `field` says where the text stands, in messages. Throws UsageError if it does not parse.
  Expression(std::string field, std::string text, const std::vector<Parameter>& parameters);

  const std::string& field() const { return field_; }
  const std::string& text() const { return text_; }
  // The parameters that it names.
  const std::vector<std::string>& parameters() const { return parameters_; }
  bool uses_shape() const { return uses_shape_; }

  // Throws UsageError if the value is not an integer, as after a division by zero.
  std::int64_t operator()(const Values& values, const Call& call) const;

 private:
  struct Tree;

  std::string field_;
  std::string text_;
  std::vector<std::string> parameters_;
  bool uses_shape_ = false;
  std::shared_ptr<const Tree> tree_;
};

}  // namespace tilesweep::manifest
