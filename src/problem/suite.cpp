#include "problem/suite.h"

#include <array>

namespace tilesweep {

std::vector<Shape> gemm_suite(bool fp8) {
  constexpr auto kLayers = std::to_array<std::pair<int, int>>({{6144, 4096},
                                                               {4096, 4096},
                                                               {28672, 4096},
                                                               {4096, 14336},
                                                               {2112, 7168},
                                                               {24576, 1536},
                                                               {7168, 2048},
                                                               {256, 7168},
                                                               {5120, 2880},
                                                               {128, 2880},
                                                               {1280, 8192},
                                                               {8192, 1024}});
  std::vector<Shape> shapes;
  for (const auto& [n, k] : kLayers) {
    if (fp8 && k % kScaleBlock != 0) continue;
    for (const int m : {1, 16, 48, 128, 200, 512, 1000, 4096}) shapes.push_back({m, n, k});
  }
  return shapes;
}

std::vector<Shape> grouped_suite() {
  return {{8, 4096, 7168, 32}, {128, 4096, 7168, 32}, {1024, 4096, 7168, 32}};
}

std::vector<Shape> quantization_suite() { return {{16, 1, 7168}, {4096, 1, 7168}, {1'000'000, 1, 128}}; }

}  // namespace tilesweep
