// One product, described to cuBLASLt.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "families/cublaslt/api.h"
#include "families/gemm/format.h"
#include "families/kernel.h"

namespace tilesweep::cublaslt {

// The installed release, such as 130002, or 0 if there is none. The first call loads the library, but starts
// no driver.
int installed_version();

// Which algorithms the heuristics may offer.
enum class Algorithms : bool {
  all,    // For operands at multiples of 256 bytes.
  exact,  // Those that add in FP32 and in a fixed order, for operands at multiples of 16 bytes.
};

// It works in the context that is current when it is made. Everything here throws DeviceError on failure.
class Matmul {
 public:
  Matmul(const GemmFormat& format, const Call& call);

  // Up to `count`, its default first.
  std::vector<Heuristic> algorithms(Algorithms allowed, int count);
  // Whether an algorithm that was offered for another M takes this product. It updates the workspace's size.
  bool adopt(Heuristic& algorithm);
  void launch(const Heuristic& algorithm, const Operands& operands, Stream stream);

 private:
  std::shared_ptr<void> layout(DType dtype, std::int64_t rows, std::int64_t columns,
                               std::int64_t stride) const;
  template <typename Value>
  void set(int attribute, const Value& value);
  void point_at(const Operands& operands);

  const Api& api_;
  void* handle_;
  bool scaled_;
  bool bias_;
  std::shared_ptr<void> description_;
  std::shared_ptr<void> w_;
  std::shared_ptr<void> a_;
  std::shared_ptr<void> d_;
  std::mutex mutex_;
};

std::unique_ptr<Plan> make_plan(std::shared_ptr<Matmul> matmul, const Heuristic& algorithm);

}  // namespace tilesweep::cublaslt
