// The part of cuBLASLt that tilesweep uses, declared here so that building needs no toolkit.
// tests/families/cublaslt_abi_test.cpp compares it with NVIDIA's header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilesweep::cublaslt {

constexpr int kFloat = 0;
constexpr int kHalf = 2;
constexpr int kBfloat = 14;
constexpr int kE4m3 = 28;
constexpr int kComputeFloat = 68;
constexpr int kTranspose = 1;
constexpr int kEpilogueBias = 4;

constexpr int kAttributeTransposeA = 3;
constexpr int kAttributeEpilogue = 7;
constexpr int kAttributeBias = 8;
constexpr int kAttributeScaleA = 17;
constexpr int kAttributeScaleB = 18;
constexpr int kAttributeScaleModeA = 31;
constexpr int kAttributeScaleModeB = 32;
constexpr int kPreferenceWorkspace = 1;
constexpr int kPreferenceReductions = 3;
constexpr std::array kPreferenceAlignments{5, 6, 7, 8};  // Of A, B, C and D.
constexpr std::uint32_t kReduceInComputeType = 2;

constexpr int kScaleScalar = 0;
constexpr int kScalePerRow = 3;
constexpr int kScalePer128 = 4;
constexpr int kScalePer128x128 = 5;

struct Heuristic {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

// X(member, exported symbol, parameters)
#define TILESWEEP_CUBLASLT_FUNCTIONS(X)                                                                   \
  X(create, cublasLtCreate, (void**))                                                                     \
  X(describe, cublasLtMatmulDescCreate, (void**, int, int))                                               \
  X(destroy_description, cublasLtMatmulDescDestroy, (void*))                                              \
  X(set_attribute, cublasLtMatmulDescSetAttribute, (void*, int, const void*, std::size_t))                \
  X(create_layout, cublasLtMatrixLayoutCreate, (void**, int, std::uint64_t, std::uint64_t, std::int64_t)) \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, (void*))                                                 \
  X(create_preference, cublasLtMatmulPreferenceCreate, (void**))                                          \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, (void*))                                         \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute, (void*, int, const void*, std::size_t))         \
  X(heuristics, cublasLtMatmulAlgoGetHeuristic,                                                           \
    (void*, void*, void*, void*, void*, void*, void*, int, Heuristic*, int*))                             \
  X(check_algorithm, cublasLtMatmulAlgoCheck,                                                             \
    (void*, void*, void*, void*, void*, void*, const void*, Heuristic*))                                  \
  X(multiply, cublasLtMatmul,                                                                             \
    (void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*, void*,  \
     void*, void*, const void*, void*, std::size_t, void*))

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a declarator's parts.
#define TILESWEEP_DECLARE(member, symbol, parameters) int(*member) parameters = nullptr;
  TILESWEEP_CUBLASLT_FUNCTIONS(TILESWEEP_DECLARE)
#undef TILESWEEP_DECLARE
};

}  // namespace tilesweep::cublaslt
