#include "report/roofline.h"

#include <algorithm>
#include <map>

namespace tilesweep {

double floor_us(const Problem& problem, const DeviceInfo& device, int clock_mhz) {
  // Dense 16-bit FLOPs per clock of one SM or compute unit: the makers' peaks over their SM counts and
  // clocks.
  static const std::map<std::string, double> kFlopsPerClock{
      {"sm80", 2048}, {"sm90", 4096}, {"sm100", 8192}, {"gfx90a", 1024}, {"gfx942", 2048}, {"gfx950", 4096}};
  const bool fp8 = problem.family == kGemmA8W8 || problem.family == kGemmA8W8Blockscale ||
                   problem.family == kGroupedGemmA8W8Blockscale;
  const bool quantize = problem.family == kQuantRowwise;
  const double m = problem.m * problem.groups, n = problem.n, k = problem.k,
               size = dtype_bytes(problem.dtype);
  const double bytes =
      quantize ? m * k * (size + 1) : (m + n * problem.groups) * k * (fp8 ? 1 : size) + m * n * size;
  const double memory_us = device.memory_gbps > 0 ? bytes / device.memory_gbps / 1e3 : 0;
  const auto rate = kFlopsPerClock.find(device.arch);
  if (rate == kFlopsPerClock.end() || clock_mhz <= 0 || quantize) return memory_us;
  return std::max(memory_us, 2 * m * n * k / (rate->second * (fp8 ? 2 : 1) * device.sm_count * clock_mhz));
}

}  // namespace tilesweep
