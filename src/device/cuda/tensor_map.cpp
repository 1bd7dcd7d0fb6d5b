#include "device/cuda/tensor_map.h"

#include <bit>

#include "device/cuda/driver.h"

namespace tilesweep::cuda {

void TmaMatrix::encode(const void* address, TensorMap& map) const {
  const std::array extents{static_cast<std::uint64_t>(columns), static_cast<std::uint64_t>(rows)};
  const auto stride_bytes = static_cast<std::uint64_t>(stride * element_bytes);
  const std::array box{static_cast<std::uint32_t>(box_row_bytes / element_bytes),
                       static_cast<std::uint32_t>(box_rows)};
  const std::array<std::uint32_t, 2> steps{1, 1};
  const int swizzle = std::countr_zero(static_cast<unsigned>(box_row_bytes / 16));
  const int type = element_bytes == 1 ? kTensorUint8 : element_bytes == 2 ? kTensorUint16 : kTensorUint32;
  check(driver().encode_tensor_map(&map, type, 2, address, extents.data(), &stride_bytes, box.data(),
                                   steps.data(), 0, swizzle, kTensorPromote256, 0),
        "encode a TMA tensor map");
}

}  // namespace tilesweep::cuda
