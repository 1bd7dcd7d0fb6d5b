#include "problem/problem.h"

#include <array>

#include "support/error.h"

namespace tilesweep {
namespace {

struct DTypeFacts {
  std::string_view name;
  int bytes;
};
constexpr std::array<DTypeFacts, 5> kDTypes{{{"bf16", 2}, {"fp16", 2}, {"fp32", 4}, {"fp8", 1}, {"int8", 1}}};

}  // namespace

std::string_view dtype_name(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)).name; }

int dtype_bytes(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)).bytes; }

DType parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes.at(i).name == name) return static_cast<DType>(i);
  }
  throw UsageError("unknown dtype '{}': use bf16, fp16, fp32, fp8 or int8", name);
}

std::string shape_text(const Problem& problem) {
  const std::string shape = fmt::format("{}x{}x{}", problem.m, problem.n, problem.k);
  return problem.groups == 1 ? shape : fmt::format("{} groups of {}", problem.groups, shape);
}

}  // namespace tilesweep
