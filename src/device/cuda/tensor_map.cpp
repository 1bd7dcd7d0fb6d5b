#include "device/cuda/tensor_map.h"

#include <bit>

#include "device/cuda/driver.h"

namespace tilesweep::cuda {

void TmaMatrix::encode(const void* address, TensorMap& map) const {
  const auto row_bytes = static_cast<std::uint64_t>(stride * element_bytes);
  std::array<std::uint64_t, 4> extents{static_cast<std::uint64_t>(columns), static_cast<std::uint64_t>(rows)};
  std::array<std::uint32_t, 4> box{static_cast<std::uint32_t>(box_row_bytes / element_bytes),
                                   static_cast<std::uint32_t>(box_rows)};
  const std::array<std::uint64_t, 3> strides{row_bytes, partner_rows * row_bytes, interleave * row_bytes};
  const std::array<std::uint32_t, 4> steps{1, 1, 1, 1};
  if (const auto run = static_cast<std::uint32_t>(interleave); run > 0) {
    extents = {extents[0], run, 2, (extents[1] - partner_rows) / run};
    box = {box[0], run, 2, box[1] / (2 * run)};
  }
  const int swizzle = std::countr_zero(static_cast<unsigned>(box_row_bytes / 16));
  const int type = element_bytes == 1 ? kTensorUint8 : element_bytes == 2 ? kTensorUint16 : kTensorUint32;
  check(
      driver().encode_tensor_map(&map, type, interleave > 0 ? 4 : 2, address, extents.data(), strides.data(),
                                 box.data(), steps.data(), 0, swizzle, kTensorPromote256, 0),
      "encode a TMA tensor map");
}

}  // namespace tilesweep::cuda
