// D = A * W^T (+ bias) on Hopper, for 16-bit and scaled FP8 inputs, dense or grouped.
//
// Consumer warpgroups come first in a CTA. After them are the helper warps: the two producers, then the
// loader of block scales and the dynamic scheduler where there are any.
#include "kernels/epilogue/handover.cuh"
#include "kernels/epilogue/split_k.cuh"
#include "kernels/epilogue/store.cuh"
#include "kernels/pipeline/consumer.cuh"
#include "kernels/pipeline/producer.cuh"
#include "kernels/scheduler/scheduler.cuh"

namespace tilesweep::hopper {

constexpr int kWeightWarp = kConsumerWarps;
constexpr int kScaleWarp = kConsumerWarps + 2;
constexpr int kSchedulerWarp = kConsumerWarps + kLoaderWarps;

// A warpgroup whose rows all lie past the end multiplies nothing, which leaves its power to the others. Dense
// block-scaled tiles have no registers to spare for the branch.
constexpr bool kSkipsEmptyRows = !kSwap && !kSplitK && kTeamWarps > 4 && (kGrouped || !kBlockScaled);

struct Maps {
  OperandMaps a, w;
  ptx::TensorMap d, a_scales;
};

TS_DEVICE void init_barriers(const Arguments& args, int warp) {
  if (warp == kConsumerWarps - 1 && ptx::elect()) {
    if constexpr (kSplitK) partials_arrived().init(1);
    if constexpr (kPingPong) team_turn(0).init(kTeamWarps), team_turn(1).init(kTeamWarps);
    Scheduler::init_barriers(args);
  }
  init_ring_barriers(args, warp);
  ptx::fence_barrier_init();
}

// Every warp calls this once, before it uses a barrier or reads global memory.
TS_DEVICE void wait_for_start(const Arguments& args) {
  const SplitKReduction reduction(args);
  __syncwarp();
  ptx::sync_cta();
  // Multicast needs the peers' barriers at once. Split-K needs them only after the K loop, so it waits then.
  if (multicasts(args) || (kSplitK && !reduction.lies_over_stages())) ptx::cluster_arrive();
  if (kSplitK && threadIdx.x == 0) reduction.expect_partials();
  __syncwarp();
  if (multicasts(args)) ptx::cluster_wait();
  ptx::wait_for_previous_kernel();
}

// A dense product has a tile for every CTA, which a loader finds while the barriers are being made. Where a
// group's tiles lie is in global memory.
template <typename Loader>
TS_DEVICE void load_tiles(const Arguments& args, Loader& loader) {
  bool started = kGrouped;
  if (started) wait_for_start(args);
  for_each_tile(args, [&](const Tile& tile) {
    loader.start_tile(tile);
    if (!started) wait_for_start(args);
    started = true;
    loader.load_tile();
  });
}

// Every warp calls this when its share of the K loop is done. Afterwards the cluster is ready for partial
// sums.
TS_DEVICE void meet_for_reduction(const Arguments& args) {
  const bool after_k_loop = SplitKReduction(args).lies_over_stages();
  __syncwarp();
  if (after_k_loop) ptx::cluster_arrive();
  if (after_k_loop || !multicasts(args)) ptx::cluster_wait();
}

TS_DEVICE void help(const Maps& maps, const Arguments& args, int warp) {
  if (warp < kScaleWarp) {
    const OperandMaps& operand = warp == kWeightWarp ? maps.w : maps.a;
    if (ptx::elect()) {
      ptx::prefetch_map(operand.whole_box);
      if constexpr (!kGrouped) ptx::prefetch_map(operand.last_box);
      if (kStoreColumns > 0 && warp != kWeightWarp) ptx::prefetch_map(maps.d);
    }
    Producer producer(args, operand, warp == kWeightWarp);
    load_tiles(args, producer);
    ptx::let_next_kernel_start();
    producer.finish();
  } else if (kBlockScaled && warp == kScaleWarp) {
    if (!kSwap && args.copies_a_scales && ptx::elect()) ptx::prefetch_map(maps.a_scales);
    ScaleLoader loader(args, maps.a_scales);
    load_tiles(args, loader);
    ScaleLoader::finish();
  } else {
    wait_for_start(args);
    if (warp == kSchedulerWarp) Scheduler::serve(args);
  }
  if constexpr (kSplitK) meet_for_reduction(args);
}

TS_DEVICE void consume(const Maps& maps, const Arguments& args, int warp) {
  const int team = kPingPong ? warp / kTeamWarps : 0;
  Consumer consumer(args, warp % kTeamWarps);
  TileStore store(args, maps.d, warp);
  u32 tiles_seen = 0;
  for_each_tile(args, [&](const Tile& tile) {
    // Under ping-pong the teams take alternate tiles, and one stores while the other multiplies.
    const u32 turn = tiles_seen++;
    if (kPingPong && turn % 2 != team) return consumer.skip_tile(tile.k);
    const Finisher finisher(args, tile, team);
    const bool hands_over = kStreamK && tile.k.first + tile.k.count < args.k_tiles_per_split;
    if (kSkipsEmptyRows && tile.m + slab_row(warp / 4 * 4, 0) >= tile.m_end) {
      consumer.idle_through_tile(tile.k);
      if (hands_over) return;
      finisher.share_vectors();
      return store.skip(tile);
    }
    Accumulator sums;
    if (kStreamK && tile.k.first > 0) {
      Handover(args, warp % kTeamWarps).receive(sums);
    } else {
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block)
        sums[block].fill(kFp8 && kRowBlocks > 1 ? args.zeros[block] : 0);
    }
    if (kPingPong && turn > 0) team_turn(team).wait((turn - 1) / 2 % 2);
    consumer.multiply_tile(sums, tile.k);
    if (kPingPong && ptx::lane() == 0) team_turn(1 - team).arrive();

    if constexpr (kSplitK) {
      const SplitKReduction reduction(args);
      meet_for_reduction(args);
      reduction.send(sums, warp);
      finisher.share_vectors();
      reduction.add_and_store(tile, finisher, warp);
    } else if (hands_over) {
      Handover(args, warp % kTeamWarps).send(sums);
    } else {
      finisher.share_vectors();
      store.store(tile, sums, finisher);
    }
  });
  TileStore::finish();
}

extern "C" __global__ void __launch_bounds__(kThreads, TS_MIN_CTAS_PER_SM)
    tilesweep_gemm_hopper(const __grid_constant__ Maps maps, const __grid_constant__ Arguments args) {
  const int warp = ptx::warp();
  if (warp >= kConsumerWarps) {
    if constexpr (kConsumerRegisters > 0) ptx::give_up_registers<kHelperRegisters>();
    help(maps, args, warp);
  } else {
    if constexpr (!kGrouped) prefetch_weights(args);
    init_barriers(args, warp);
    wait_for_start(args);
    if constexpr (kConsumerRegisters > 0) ptx::take_registers<kConsumerRegisters>();
    consume(maps, args, warp);
  }
}

}  // namespace tilesweep::hopper
