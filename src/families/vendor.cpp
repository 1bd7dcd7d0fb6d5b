#include "families/vendor.h"

#include "families/cublaslt/matmul.h"

namespace tilesweep {

std::string vendor_name(const DeviceInfo& device) {
  return device.backend == Backend::cuda && cublaslt::installed_version() != 0 ? "cuBLASLt" : "";
}

std::vector<std::unique_ptr<Plan>> vendor_plans(const DeviceInfo& device, const Operation& operation,
                                                const Call& call, int count) {
  std::vector<std::unique_ptr<Plan>> found;
  if (operation.quantize || operation.grouped || dtype_bytes(call.dtype) != 2) return found;
  if (!call.inputs_aligned || !call.output_aligned || vendor_name(device).empty()) return found;
  try {
    const auto matmul = std::make_shared<cublaslt::Matmul>(operation, call);
    for (const cublaslt::Heuristic& algorithm : matmul->algorithms(cublaslt::Algorithms::all, count))
      found.push_back(cublaslt::make_plan(matmul, algorithm));
  } catch (const DeviceError&) {
    found.clear();  // This release has no such shape or scale mode.
  }
  return found;
}

}  // namespace tilesweep
