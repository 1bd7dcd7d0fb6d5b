#include "families/portable/plan.h"

#include <algorithm>

#include "launch/cluster.h"
#include "launch/grid_caps.h"

namespace tilesweep::portable {
namespace {

Arguments fixed_arguments(const Tiling& tiling, const GemmFormat& format, const Call& call) {
  const Partition partition(tiling, call);
  Arguments arguments{.m = static_cast<int>(call.m),
                      .n = static_cast<int>(call.n),
                      .k = static_cast<int>(call.k),
                      .groups = static_cast<int>(call.groups)};
  arguments.tiles_m = static_cast<int>(partition.tiles_m);
  arguments.tiles_n = static_cast<int>(partition.tiles_n);
  arguments.group_size_m = tiling.group_size_m;
  arguments.splits = partition.splits;
  arguments.k_tiles_per_split = partition.k_tiles / partition.splits;
  arguments.long_splits = partition.k_tiles % partition.splits;
  arguments.a_scale_step = call.a_scale_per_row ? 1 : 0;
  arguments.w_scale_step = call.w_scale_per_row ? 1 : 0;
  arguments.a_row_bytes = call.lda * format.input_bytes();
  arguments.w_row_bytes = call.ldw * format.input_bytes();
  arguments.ldd = call.ldd;
  return arguments;
}

class PortablePlan final : public Plan {
 public:
  PortablePlan(const Tiling& tiling, const GemmFormat& format, const Call& call, const DeviceInfo& device,
               std::shared_ptr<const Function> function)
      : function_(std::move(function)), arguments_(fixed_arguments(tiling, format, call)) {
    const Target target = Target::of(device.arch);
    const Layout layout(variant_of(tiling, format, rows_aligned(format, call)), target.unit);
    overlap_ = target.clusters ? Overlap::with_previous : Overlap::none;  // Both came with sm90.
    geometry_.block = {layout.threads};
    geometry_.cluster = {1, arguments_.splits};
    if (device.backend == Backend::cuda) {  // On AMD the kernel declares its shared memory itself.
      geometry_.shared_bytes = layout.shared_bytes + (tiling.dynamic != 0 ? kSchedulerBytes : 0);
    }
    std::int64_t clusters = std::int64_t{arguments_.tiles_m} * arguments_.tiles_n;
    // Persistent, so that each CTA reads the groups' offsets once.
    if (format.grouped) {
      clusters = std::min<std::int64_t>(clusters, std::max(1, function_->resident_clusters(geometry_)));
    }
    clusters = cap_grid_x(clusters, layout.threads, arguments_.splits,
                          {CapPolicy::overflow_only, device.backend, device.sm_count});
    arguments_.clusters = static_cast<int>(clusters);
    geometry_.grid = {clusters, arguments_.splits};
    geometry_ = with_clusters(geometry_, {.ctas_per_cga = geometry_.cluster});
  }

  void launch(const Operands& operands, Stream stream) const override {
    Arguments arguments = arguments_;
    arguments.a = static_cast<const unsigned char*>(operands.a);
    arguments.w = static_cast<const unsigned char*>(operands.w);
    arguments.d = operands.d;
    arguments.bias = operands.bias;
    arguments.a_scale = operands.a_scale;
    arguments.w_scale = operands.w_scale;
    arguments.offsets = operands.offsets;
    arguments.a_rows = operands.a_rows;
    void* parameter = &arguments;
    function_->launch(geometry_, &parameter, stream, overlap_);
  }

 private:
  std::shared_ptr<const Function> function_;
  Arguments arguments_;
  Geometry geometry_;
  Overlap overlap_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Tiling& tiling, const GemmFormat& format, const Call& call,
                                const DeviceInfo& device, std::shared_ptr<const Function> function) {
  return std::make_unique<PortablePlan>(tiling, format, call, device, std::move(function));
}

}  // namespace tilesweep::portable
