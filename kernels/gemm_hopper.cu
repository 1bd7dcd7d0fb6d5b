// D = A * W^T (+ bias) on Hopper, for 16-bit and scaled FP8 inputs or 4-bit weights, dense or grouped.
//
// The kernel is persistent and warp-specialised. The consumer warpgroups come first in a CTA. The producer
// warps follow: one for W, one for A or two that gather it, and then, where needed, one for block scales and
// one for the dynamic scheduler.
#include "kernels/hopper/consumer.cuh"
#include "kernels/hopper/gate_exchange.cuh"
#include "kernels/hopper/gather.cuh"
#include "kernels/hopper/handover.cuh"
#include "kernels/hopper/producer.cuh"
#include "kernels/hopper/scheduler.cuh"
#include "kernels/hopper/split_k.cuh"
#include "kernels/hopper/store.cuh"

namespace tilesweep::hopper {

constexpr int kWeightWarp = kConsumerWarps;
constexpr int kScaleWarp = kWeightWarp + 1 + kActivationWarps;
constexpr int kSchedulerWarp = kConsumerWarps + kLoaderWarps;

// A warpgroup whose rows all lie past the end of M skips its MMAs, which saves power and so keeps the clock
// up. Dense block-scaled kernels have no registers to spare for that branch.
constexpr bool kSkipsEmptyRows = !kSwap && !kSplitK && kTeamWarps > 4 &&
                                 (Gemm::kGrouped || !Gemm::kBlockScaled);

class PackedProducer;  // See kernels/gemm_hopper_4bit.cu.

struct TensorMaps {
  OperandMaps a, w;
  ptx::TensorMap d, a_scales;
};

TS_INLINE void init_barriers(const Arguments& args, int warp) {
  if (warp == kConsumerWarps - 1 && ptx::elect()) {
    if constexpr (kSplitK) partials_arrived().init(1);
    if constexpr (kPingPong) team_turn(0).init(kTeamWarps), team_turn(1).init(kTeamWarps);
    Scheduler::init_barriers(args);
  }
  init_ring_barriers(args, warp);
  ptx::fence_barrier_init();
}

// Every warp calls this once, before it uses a barrier or reads global memory. One that reads only constant
// weights need not wait for the previous kernel.
TS_INLINE void wait_for_start(const Arguments& args, bool loads_w = false) {
  const SplitKReduction reduction(args);
  __syncwarp();
  ptx::sync_cta();
  // Multicast uses the other CTAs' mbarriers from the first load on, so it waits for the cluster here.
  // Split-K first uses them after the K loop, and waits in sync_for_reduction.
  if (multicasts(args) || (kSplitK && !reduction.aliases_stages())) ptx::cluster_arrive();
  if (kSplitK && threadIdx.x == 0) reduction.expect_partials();
  __syncwarp();
  if (multicasts(args)) ptx::cluster_wait();
  if (!loads_w || !args.constant_weights) ptx::wait_for_previous_kernel();
}

// In a dense GEMM every CTA has a first tile, so a loader locates it while the mbarriers are being
// initialised. A grouped GEMM must wait first, because locating a tile reads the offsets from global memory.
template <typename Loader>
TS_INLINE void load_tiles(const Arguments& args, Loader& loader, bool loads_w = false) {
  bool started = Gemm::kGrouped;
  if (started) wait_for_start(args, loads_w);
  for_each_tile(args, [&](const Tile& tile) {
    loader.start_tile(tile);
    if (!started) wait_for_start(args, loads_w);
    started = true;
    loader.load_tile();
  });
}

// Every warp calls this after its part of the K loop. Afterwards the cluster's CTAs can receive each other's
// partial accumulators.
TS_INLINE void sync_for_reduction(const Arguments& args) {
  const bool after_k_loop = SplitKReduction(args).aliases_stages();
  __syncwarp();
  if (after_k_loop) ptx::cluster_arrive();
  if (after_k_loop || !multicasts(args)) ptx::cluster_wait();
}

template <typename Loader>
TS_INLINE void load_operand(const Arguments& args, const OperandMaps& maps, bool loads_w) {
  Loader producer(args, maps, loads_w);
  load_tiles(args, producer, loads_w);
  // The next kernel may count on all kernels before this one having finished.
  if (args.constant_weights) ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  producer.finish();
}

TS_INLINE void produce(const TensorMaps& maps, const Arguments& args, int warp) {
  if (Gemm::kFourBit && warp == kWeightWarp) {
    load_operand<Conditional<Gemm::kFourBit, PackedProducer, Producer>>(args, maps.w, true);
  } else if (Gemm::kGathered && warp > kWeightWarp && warp < kScaleWarp) {
    if (kStoreColumns > 0 && ptx::elect()) ptx::prefetch_tensor_map(maps.d);
    RowGatherer gatherer(args, warp - kWeightWarp - 1);
    load_tiles(args, gatherer);
    ptx::cp_async_wait_all();
  } else if (!(Gemm::kGathered && Gemm::kFourBit) && warp < kScaleWarp) {
    const bool loads_w = !Gemm::kFourBit && (Gemm::kGathered || warp == kWeightWarp);
    const OperandMaps& operand = loads_w ? maps.w : maps.a;
    if (ptx::elect()) {
      ptx::prefetch_tensor_map(operand.whole_box);
      if constexpr (!Gemm::kGrouped) ptx::prefetch_tensor_map(operand.last_box);
      if (kStoreColumns > 0 && !loads_w) ptx::prefetch_tensor_map(maps.d);
    }
    load_operand<Producer>(args, operand, loads_w);
  } else if (Gemm::kBlockScaled && warp == kScaleWarp) {
    if (!kSwap && args.tma_loads_a_scales && ptx::elect()) ptx::prefetch_tensor_map(maps.a_scales);
    ScaleLoader loader(args, maps.a_scales);
    load_tiles(args, loader);
    ptx::cp_async_wait_all();
  } else {
    wait_for_start(args);
    if (warp == kSchedulerWarp) Scheduler::fetch_tiles(args);
  }
  if constexpr (kSplitK) sync_for_reduction(args);
}

TS_INLINE void consume(const TensorMaps& maps, const Arguments& args, int warp) {
  const int team = kPingPong ? warp / kTeamWarps : 0;
  Consumer consumer(args, warp % kTeamWarps);
  TileStore store(args, maps.d, warp);
  GateExchange gates(args, warp);
  u32 tiles_seen = 0;
  for_each_tile(args, [&](const Tile& tile) {
    // Under ping-pong the two teams take alternate tiles, so the epilogue of one overlaps the MMAs of the
    // other.
    const u32 turn = tiles_seen++;
    if (kPingPong && turn % 2 != team) return consumer.skip_tile(tile.k);
    const TileEpilogue epilogue(args, tile, warp);
    const bool hands_over = kStreamK && tile.k.first + tile.k.count < args.k_tiles_per_split;
    if (kSkipsEmptyRows && tile.m + warp_first_row(warp / 4 * 4, 0) >= tile.m_end) {
      consumer.release_tile_unused(tile.k);
      if (!hands_over) store.skip(tile);
      return;
    }
    Accumulators acc;
    if (kStreamK && tile.k.first > 0) {
      Handover(args, warp % kTeamWarps).receive(acc);
    } else {
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block)
        acc[block].fill(Gemm::kFp8 && kRowBlocks > 1 ? args.zeros[block] : 0);
    }
    // ptxas serialises MMAs that take registers unless one instruction defines each accumulator on both
    // paths.
    if constexpr (Gemm::kFourBit && kStreamK) {
#pragma unroll
      for (int i = 0; i < kRowBlocks * kColumns / 2; ++i)
        acc[i % kRowBlocks].value[i / kRowBlocks] += args.zeros[0];
    }
    if (kPingPong && turn > 0) team_turn(team).wait((turn - 1) / 2 % 2);
    consumer.multiply_tile(acc, tile.k);
    if (kPingPong && ptx::lane() == 0) team_turn(1 - team).arrive();

    if (Gemm::kGated && kSwap && !hands_over) {
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block) gates.exchange(acc[block]);
    }
    if constexpr (kSplitK) {
      const SplitKReduction reduction(args);
      sync_for_reduction(args);
      reduction.send(acc, warp);
      epilogue.stage_vectors();
      reduction.add_and_store(tile, epilogue, warp);
    } else if (hands_over) {
      Handover(args, warp % kTeamWarps).send(acc);
    } else {
      epilogue.stage_vectors();
      store.store(tile, acc, epilogue);
    }
  });
  TileStore::finish();
}

extern "C" __global__ void __launch_bounds__(kThreads, TS_MIN_CTAS_PER_SM)
    tilesweep_gemm_hopper(const __grid_constant__ TensorMaps maps, const __grid_constant__ Arguments args) {
  const int warp = ptx::warp();
  if (warp >= kConsumerWarps) {
    if constexpr (kConsumerRegisters > 0) ptx::setmaxnreg_dec<kProducerRegisters>();
    produce(maps, args, warp);
  } else {
    if constexpr (!Gemm::kGrouped) prefetch_weights(args);
    init_barriers(args, warp);
    wait_for_start(args);
    if constexpr (kConsumerRegisters > 0) ptx::setmaxnreg_inc<kConsumerRegisters>();
    consume(maps, args, warp);
  }
}

}  // namespace tilesweep::hopper
