#include "report/roofline.h"

#include <algorithm>
#include <map>

#include "families/work.h"

namespace tilesweep {

double floor_us(const Problem& problem, const DeviceInfo& device, int clock_mhz) {
  // Dense 16-bit FLOPs per clock of one SM or compute unit: the makers' peaks over their SM counts and
  // clocks.
  static const std::map<std::string, double> kFlopsPerClock{
      {"sm80", 2048}, {"sm90", 4096}, {"sm100", 8192}, {"gfx90a", 1024}, {"gfx942", 2048}, {"gfx950", 4096}};
  const Work work = work_of(problem);
  const double memory_us = device.memory_gbps > 0 ? work.bytes / device.memory_gbps / 1e3 : 0;
  const auto rate = kFlopsPerClock.find(device.arch);
  if (rate == kFlopsPerClock.end() || clock_mhz <= 0) return memory_us;
  // The units multiply narrower elements faster in proportion.
  const double flops_per_clock = rate->second * std::max(1, 16 / work.input_bits) * device.sm_count;
  return std::max(memory_us, work.flops / (flops_per_clock * clock_mhz));
}

}  // namespace tilesweep
