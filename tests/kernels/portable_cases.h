// Seeded configs of the portable GEMM, and calls that probe their edges.
#pragma once

#include <random>

#include "families/gemm/packing.h"
#include "families/portable/portable_kernel.h"
#include "families/portable/tiling.h"
#include "helpers/gpu.h"
#include "helpers/products.h"

namespace tilesweep::portable {

// The 4-bit families take only some K, and so have tests of their own.
inline std::vector<const Family*> families_on(std::string_view arch, bool four_bit = false) {
  std::vector<const Family*> found;
  for (const Family& family : bundled_families()) {
    if (gemm_format(family) && format_of(family).is_four_bit() == four_bit &&
        make_portable_kernel(format_of(family))->runs_on(arch))
      found.push_back(&family);
  }
  return found;
}

inline Config config_of(const Family& family, const Tiling& tiling) {
  return {std::ranges::find(family.spaces, "portable", &Kernel::name)->get(), Tiling::fields().write(tiling)};
}

class EdgeCases {
 public:
  // Tiles have at most `most_outputs`.
  EdgeCases(const Family& family, std::string_view arch, int most_outputs, unsigned seed)
      : family_(family), target_(Target::of(arch)), most_outputs_(most_outputs), random_(seed), kind_(seed) {}

  // Moves on to a config of the next kind. The periods have no common factor, so kinds meet in new ways.
  const Tiling& next_tiling() {
    ++kind_;
    aligned_ = kind_ % 2 == 0;
    quads_ = below(2) == 0;
    call_ = {.dtype = below(2) == 0 ? DType::bf16 : DType::fp16, .bias = below(2) == 0};
    if (format_of(family_).packed == four_bit::Format::int4) {
      call_.group_size = std::array{32, 64, 128, 0}.at(kind_ / 2 % 4);
      call_.zero_points = kind_ % 3 != 1;
    }
    do {
      Values values;
      for (const Parameter& parameter : Tiling::fields().parameters())
        values.push_back(parameter.values[below(parameter.values.size())]);
      tiling_ = Tiling::fields().read(values);
      tiling_.splits = kind_ % 3 == 0 && target_.clusters ? std::max(tiling_.splits, 2) : 1;
      tiling_.warps_k = kind_ % 5 % 2 == 0 ? 1 : std::max(tiling_.warps_k, 2);
      if (kind_ % 7 == 1) tiling_.block_m = 8;
    } while (tiling_.block_m * tiling_.block_n > most_outputs_ ||
             check_tiling(tiling_, format_of(family_), target_) ||
             Layout(variant_of(tiling_, format_of(family_), aligned_), target_.unit).registers >
                 kMaxRegisters + 64);
    return tiling_;
  }

  // A call that ends part of the way through its last tile in each direction. All of one config's calls have
  // the same program, unless there are too few K tiles to split.
  KernelCase ragged(int tiles_m, int tiles_n, int k_tiles, int groups) {
    const int k_step = aligned_ ? kChunkBytes / format_of(family_).input_bytes() : 1;
    const int n_step = quads_ ? 4 : 1;
    Call call = call_;
    call.m = tiles_m * tiling_.block_m - below(tiling_.block_m);
    call.n = tiles_n * tiling_.block_n - n_step * below(tiling_.block_n / n_step);
    call.k = k_tiles * tiling_.block_k - k_step * below(tiling_.block_k / k_step);
    if (format_of(family_).is_four_bit()) call.k = round_up(call.k, standard_group(format_of(family_), call));
    call.groups = format_of(family_).grouped ? groups : 1;
    call.lda = call.k + k_step * below(3);
    call.ldw = call.k + k_step * below(3);
    call.ldd = call.n + n_step * below(3);
    call.inputs_aligned = aligned_ || (call.lda % 2 == 1 && below(2) == 0);
    call.output_aligned = quads_ || call.ldd % 2 == 1;
    call.a_scale_per_row = !format_of(family_).row_scaled() || below(4) != 0;
    call.w_scale_per_row = !format_of(family_).row_scaled() || below(4) != 0;
    return {config_of(family_, tiling_), call};
  }

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

 private:
  const Family& family_;
  Target target_;
  int most_outputs_;
  std::mt19937 random_;
  unsigned kind_;
  Tiling tiling_;
  Call call_;
  bool aligned_ = true;
  bool quads_ = true;
};

}  // namespace tilesweep::portable
