#include "families/hopper/plan.h"

#include <algorithm>
#include <bit>

#include "device/cuda/cuda.h"
#include "device/cuda/tensor_map.h"
#include "support/arithmetic.h"

namespace tilesweep::hopper {
namespace {

// These two are laid out as the kernel declares them.
struct OperandMaps {
  cuda::TensorMap whole_box, last_box;
};
struct TensorMaps {
  OperandMaps a, w;
  cuda::TensorMap d, a_scales;
};

// A or W, as TMA loads it.
class TmaOperand {
 public:
  // In a grouped call a box may start at any row, so the last box has no fixed height.
  TmaOperand(const cuda::TmaMatrix& matrix, bool grouped) : whole_(matrix), last_(matrix) {
    if (!grouped) last_.box_rows = static_cast<int>((matrix.rows - 1) % matrix.box_rows) + 1;
  }

  LastBox last_box() const { return {static_cast<int>(last_.rows) - last_.box_rows, last_.box_rows}; }

  void encode(const void* address, OperandMaps& maps) const {
    const bool last_is_short = last_.box_rows < whole_.box_rows;
    if (last_is_short) last_.encode(address, maps.last_box);
    if (!last_is_short || whole_.rows > whole_.box_rows) whole_.encode(address, maps.whole_box);
  }

 private:
  cuda::TmaMatrix whole_;
  cuda::TmaMatrix last_;
};

Arguments fixed_arguments(const Tiling& tiling, const GemmFormat& format, const Call& call) {
  const Partition partition(tiling, call);
  const int fragments_per_owner = ceil_div(tiling.fragments(), partition.splits);
  Arguments arguments{};
  arguments.m = static_cast<int>(call.m);
  arguments.n = static_cast<int>(call.n);
  arguments.k = static_cast<int>(call.k);
  arguments.groups = static_cast<int>(call.groups);
  arguments.block_m = tiling.block_m;
  arguments.block_n = tiling.block_n;
  arguments.cluster_m = tiling.cluster_shape().m;
  arguments.cluster_n = tiling.cluster_shape().n;
  arguments.tiles_m = static_cast<int>(partition.tiles_m);
  arguments.tiles_n = static_cast<int>(partition.tiles_n);
  arguments.group_size_m = tiling.group_size_m;
  arguments.stages = tiling.stages;
  arguments.splits = partition.splits;
  arguments.k_tiles_per_split = partition.k_tiles / partition.splits;
  arguments.long_splits = partition.k_tiles % partition.splits;
  arguments.fragments_per_owner = fragments_per_owner;
  arguments.owner_reciprocal = ceil_div(1 << kReciprocalBits, fragments_per_owner);
  arguments.a_scale_step = call.a_scale_per_row ? 1 : 0;
  arguments.w_scale_step = call.w_scale_per_row || format.is_four_bit() ? 1 : 0;
  arguments.evict_w_first = tiling.stream_weights;
  arguments.ticket_slot = -1;
  arguments.shared = shared_layout(tiling, format);
  arguments.ldd = call.ldd;
  arguments.a_row_bytes = static_cast<unsigned>(call.lda * format.input_bytes());
  arguments.w_row_bytes =
      format.is_four_bit() ? format.packed_layout(call).panel_bytes(call.k) : call.ldw * format.input_bytes();
  return arguments;
}

// Enough of W to keep DRAM busy until the first TMA loads are issued. More would delay those loads.
Prefetch first_weights(const Arguments& arguments, const GemmFormat& format, std::int64_t clusters) {
  constexpr std::int64_t kMostBytes = 5 << 19;
  const std::int64_t most_slices = format.is_four_bit() ? 64 : 4;
  const std::int64_t tiles_n = ceil_div(clusters, std::min(arguments.tiles_m, arguments.group_size_m));
  const auto rows =
      ceil_div(std::min<std::int64_t>(arguments.n, tiles_n * arguments.cluster_n * arguments.block_n),
               format.is_four_bit() ? four_bit::kPanelRows : 1);
  const std::int64_t slices = std::min(kMostBytes / (rows * arguments.splits * kRowBytes), most_slices);
  if (slices == 0) return {};
  return {
      .rows = static_cast<int>(rows),
      .rows_per_cta = static_cast<int>(ceil_div(rows, clusters * arguments.cluster_m * arguments.cluster_n)),
      .log_slices = static_cast<int>(std::bit_width(static_cast<unsigned>(slices))) - 1};
}

class HopperPlan final : public Plan {
 public:
  HopperPlan(const Tiling& tiling, const GemmFormat& format, const Call& call,
             std::shared_ptr<const Function> function)
      : function_(std::move(function)),
        arguments_(fixed_arguments(tiling, format, call)),
        dynamic_(tiling.dynamic != 0) {
    if (!call.gathered()) {
      a_.emplace(cuda::TmaMatrix{call.m, call.k, call.lda, format.input_bytes(),
                                 tiling.block_m / arguments_.cluster_n},
                 format.grouped);
      arguments_.a_last = a_->last_box();
    }
    if (!format.is_four_bit()) {
      w_.emplace(cuda::TmaMatrix{call.groups * call.n, call.k, call.ldw, format.input_bytes(),
                                 tiling.block_n / arguments_.cluster_m, kRowBytes,
                                 call.gated() ? kGateRun : 0, call.n / 2},
                 format.grouped);
      arguments_.w_last = w_->last_box();
    }
    if (const int chunk = store_chunk(tiling); chunk > 0) {
      const bool swap = tiling.swap != 0;
      d_ = cuda::TmaMatrix{call.m, call.output_columns(),    call.ldd,
                           2,      swap ? chunk : kWarpRows, 2 * (swap ? kWarpRows : chunk)};
    }
    if (copies_a_scales(tiling, format, call)) {
      const std::int64_t blocks = ceil_div(call.k, kScaleBlock);
      a_scales_ = cuda::TmaMatrix{call.m, blocks, blocks, 4, tiling.block_m, 4 * kScaleChunk};
    }
    const int clusters = lay_out_grid(Resources(tiling, format).threads);
    if (!format.grouped) arguments_.prefetch = first_weights(arguments_, format, clusters);
    if (can_stream_k(tiling, format)) plan_stream_k(tiling, format, call, clusters);
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(const Operands& operands, Stream stream) const override {
    TensorMaps maps{};
    Arguments arguments = arguments_;
    if (a_) a_->encode(operands.a, maps.a);
    if (w_) w_->encode(operands.w, maps.w);
    if (d_) d_->encode(operands.d, maps.d);
    if (a_scales_ && reinterpret_cast<std::uintptr_t>(operands.a_scale) % 16 == 0) {
      a_scales_->encode(operands.a_scale, maps.a_scales);
      arguments.tma_loads_a_scales = 1;
    }
    arguments.a = static_cast<const char*>(operands.a);
    arguments.a_rows = operands.a_rows;
    arguments.constant_weights = operands.constant_weights ? 1 : 0;
    arguments.w = static_cast<const char*>(operands.w);
    arguments.d = static_cast<unsigned short*>(operands.d);
    arguments.bias = static_cast<const unsigned short*>(operands.bias);
    arguments.a_scale = operands.a_scale;
    arguments.w_scale = operands.w_scale;
    arguments.offsets = operands.offsets;
    arguments.workspace = static_cast<char*>(operands.workspace);
    if (operands.workspace == nullptr || workspace_bytes_ == 0)
      arguments.stream_k.whole_tiles = arguments.stream_k.tiles;
    if (dynamic_) arguments.ticket_slot = claim_cuda_slot(stream, kTicketSlots);
    std::array<void*, 2> parameters{&maps, &arguments};
    function_->launch(geometry_, parameters.data(), stream, Overlap::with_previous);
  }

 private:
  void plan_stream_k(const Tiling& tiling, const GemmFormat& format, const Call& call, int clusters) {
    arguments_.stream_k = schedule_tiles(tiling, format, call, clusters);
    const std::size_t warps = geometry_.grid.volume() * tiling.team_warps();
    const std::size_t fragments = warps * Resources(tiling, format).row_blocks * tiling.columns() / 8;
    const std::size_t bytes = kFlagBytes + fragments * kFragmentBytes;
    const bool fits = bytes <= kMaxWorkspaceBytes && warps * sizeof(std::uint64_t) <= kFlagBytes;
    if (fits && arguments_.stream_k.chains > 0) workspace_bytes_ = bytes;
  }

  // Returns the number of clusters.
  int lay_out_grid(int threads) {
    geometry_.block = {threads};
    geometry_.cluster = {arguments_.cluster_m, arguments_.cluster_n, arguments_.splits};
    geometry_.shared_bytes = arguments_.shared.total;
    std::int64_t clusters = std::int64_t{arguments_.tiles_m} * arguments_.tiles_n;
    if (arguments_.splits == 1) {
      clusters = std::min<std::int64_t>(clusters, std::max(1, function_->resident_clusters(geometry_)));
    }
    // If the grid fits one CTA to an SM, ask for enough shared memory to force that. Otherwise, while the
    // previous kernel still holds some SMs, two CTAs would share each free SM for the whole launch.
    Geometry one_to_an_sm = geometry_;
    one_to_an_sm.shared_bytes = std::max(arguments_.shared.total, kHalfSharedLimit + 1024);
    if (one_to_an_sm.shared_bytes > geometry_.shared_bytes &&
        clusters <= function_->resident_clusters(one_to_an_sm)) {
      geometry_ = one_to_an_sm;
    }

    geometry_.grid = geometry_.cluster;
    geometry_.grid.x *= clusters;
    geometry_ = with_clusters(geometry_, {.ctas_per_cga = geometry_.cluster});
    return static_cast<int>(clusters);
  }

  std::shared_ptr<const Function> function_;
  Arguments arguments_;
  bool dynamic_;
  // Gathered rows and packed weights need no tensor map.
  std::optional<TmaOperand> a_;
  std::optional<TmaOperand> w_;
  std::optional<cuda::TmaMatrix> d_;
  std::optional<cuda::TmaMatrix> a_scales_;
  Geometry geometry_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Tiling& tiling, const GemmFormat& format, const Call& call,
                                std::shared_ptr<const Function> function) {
  return std::make_unique<HopperPlan>(tiling, format, call, std::move(function));
}

}  // namespace tilesweep::hopper
