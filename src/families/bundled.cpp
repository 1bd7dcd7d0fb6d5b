// The registry of the families that come with tilesweep.
#include "families/family.h"
#include "families/gemm/gemm.h"
#include "families/quant/quant.h"
#include "families/steps/steps.h"

namespace tilesweep {

const std::vector<std::reference_wrapper<const Family>>& bundled_families() {
  static const auto families = [] {
    std::vector<std::reference_wrapper<const Family>> all(gemm_families().begin(), gemm_families().end());
    all.emplace_back(quant_rowwise_family());
    all.insert(all.end(), steps::families().begin(), steps::families().end());
    return all;
  }();
  return families;
}

}  // namespace tilesweep
