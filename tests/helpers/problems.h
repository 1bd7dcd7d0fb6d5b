#pragma once

#include <fmt/format.h>

#include "problem/columns.h"
#include "problem/dtype.h"

// A product, for tests that give only what they care about.
struct Product {
  std::string_view family = "GEMM-A16W16";
  tilesweep::DType dtype = tilesweep::DType::bf16;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 1;
  bool bias = false;

  operator tilesweep::Problem() const {
    const std::string key =
        fmt::format("N={} K={} dtype={}{}{}", n, k, dtype_name(dtype),
                    groups > 1 ? fmt::format(" groups={}", groups) : "", bias ? " bias=true" : "");
    return {std::string(family), m, tilesweep::ProblemKey::parse(key)};
  }
};
