// The calls and operations of products.
#pragma once

#include <list>

#include "families/gemm/gemm.h"
#include "families/gemm/operation.h"
#include "helpers/problems.h"

inline tilesweep::GemmFormat format_of(const tilesweep::Family& family) {
  return gemm_format(family).value();
}

// It takes fp32 too, and any format, whether or not a family has it.
inline const tilesweep::Operation& product_in(const tilesweep::GemmFormat& format = {}) {
  using enum tilesweep::DType;
  static std::list<tilesweep::GemmOperation> made;
  return made.emplace_back(format, std::vector{bf16, fp16, fp32});
}

inline tilesweep::Call dense_call(const Product& product) {
  static const tilesweep::Operation& operation = product_in(tilesweep::in_groups({}));
  tilesweep::Problem problem = product;
  problem.key = problem.key.with(tilesweep::ProblemKey::parse(fmt::format("groups={}", product.groups)));
  return operation.call_for(problem);
}
