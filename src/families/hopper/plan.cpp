#include "families/hopper/plan.h"

#include <algorithm>

#include "device/cuda/cuda.h"
#include "device/cuda/tensor_map.h"
#include "support/arithmetic.h"

namespace tilesweep::hopper {
namespace {

Arguments fixed_arguments(const Tiling& tiling, const Operation& operation, const Call& call) {
  const Partition partition(tiling, call);
  const int fragments = ceil_div(tiling.rows(), kSlabRows) * tiling.columns() / 8;
  const int fragments_per_owner = ceil_div(fragments, partition.splits);
  return {.m = static_cast<int>(call.m),
          .n = static_cast<int>(call.n),
          .k = static_cast<int>(call.k),
          .groups = static_cast<int>(call.groups),
          .block_m = tiling.block_m,
          .block_n = tiling.block_n,
          .cluster_m = tiling.cluster_shape().m,
          .cluster_n = tiling.cluster_shape().n,
          .tiles_m = static_cast<int>(partition.tiles_m),
          .tiles_n = static_cast<int>(partition.tiles_n),
          .group_size_m = tiling.group_size_m,
          .stages = tiling.stages,
          .splits = partition.splits,
          .k_tiles_per_split = partition.k_tiles / partition.splits,
          .long_splits = partition.k_tiles % partition.splits,
          .fragments_per_owner = fragments_per_owner,
          .owner_reciprocal = ceil_div(1 << kReciprocalBits, fragments_per_owner),
          .a_scale_step = call.a_scale_per_row ? 1 : 0,
          .w_scale_step = call.w_scale_per_row ? 1 : 0,
          .ticket_slot = -1,
          .shared = shared_layout(tiling, operation),
          .ldd = call.ldd,
          .w_row_bytes = call.ldw * element_bytes(operation)};
}

class HopperPlan final : public Plan {
 public:
  HopperPlan(const Tiling& tiling, const Operation& operation, const Call& call,
             std::shared_ptr<const Function> function)
      : function_(std::move(function)),
        arguments_(fixed_arguments(tiling, operation, call)),
        dynamic_(tiling.dynamic != 0),
        a_{call.m, call.k, call.lda, element_bytes(operation), tiling.block_m / arguments_.cluster_n},
        w_{call.groups * call.n, call.k, call.ldw, element_bytes(operation),
           tiling.block_n / arguments_.cluster_m} {
    if (const int chunk = store_chunk(tiling); chunk > 0) {
      const bool swap = tiling.swap != 0;
      d_ = cuda::BoxedMatrix{
          call.m, call.n, call.ldd, 2, swap ? chunk : kSlabRows, 2 * (swap ? kSlabRows : chunk)};
    }
    geometry_.block = {Resources(tiling, operation).threads};
    geometry_.cluster = {arguments_.cluster_m, arguments_.cluster_n, arguments_.splits};
    geometry_.shared_bytes = arguments_.shared.total;
    std::int64_t clusters = std::int64_t{arguments_.tiles_m} * arguments_.tiles_n;
    if (arguments_.splits == 1) {
      clusters = std::min<std::int64_t>(clusters, std::max(1, function_->resident_clusters(geometry_)));
    }
    geometry_.grid = geometry_.cluster;
    geometry_.grid.x *= clusters;
    geometry_ = with_clusters(geometry_, {.ctas_per_cga = geometry_.cluster});
  }

  void launch(const Operands& operands, Stream stream) const override {
    std::array<cuda::TensorMap, 3> maps{};
    a_.encode(operands.a, maps[0]);
    w_.encode(operands.w, maps[1]);
    if (d_) d_->encode(operands.d, maps[2]);
    Arguments arguments = arguments_;
    arguments.w = static_cast<const char*>(operands.w);
    arguments.d = static_cast<unsigned short*>(operands.d);
    arguments.bias = static_cast<const unsigned short*>(operands.bias);
    arguments.a_scale = operands.a_scale;
    arguments.w_scale = operands.w_scale;
    arguments.offsets = operands.offsets;
    if (dynamic_) arguments.ticket_slot = claim_cuda_slot(stream, kTicketSlots);
    std::array<void*, 2> parameters{maps.data(), &arguments};
    function_->launch(geometry_, parameters.data(), stream, Overlap::with_previous);
  }

 private:
  std::shared_ptr<const Function> function_;
  Arguments arguments_;
  bool dynamic_;
  cuda::BoxedMatrix a_;
  cuda::BoxedMatrix w_;
  std::optional<cuda::BoxedMatrix> d_;
  Geometry geometry_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Tiling& tiling, const Operation& operation, const Call& call,
                                std::shared_ptr<const Function> function) {
  return std::make_unique<HopperPlan>(tiling, operation, call, std::move(function));
}

}  // namespace tilesweep::hopper
