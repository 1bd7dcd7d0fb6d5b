// D = A * W^T (+ bias) on any NVIDIA or AMD GPU with matrix instructions, for any strides and addresses, for
// 16-bit and scaled FP8 inputs and 4-bit weights, dense or grouped, plain or gated.
//
// Every warp both copies and multiplies. K may be split across the warps of a CTA and across a cluster.
#include "kernels/portable/epilogue.cuh"
#include "kernels/portable/k_loop.cuh"

namespace tilesweep::portable {

TS_INLINE void compute_tile(const Arguments& args, const Tile& tile) {
  const KRange range(args);
  const Sources sources(args, tile, range);
  if constexpr (kDependentLaunch && !Gemm::kGrouped) {
    sources.prefetch_weights();
    wait_for_previous_kernel();
  }
  const TileEpilogue epilogue(args, tile);
  Accumulators acc;
  KLoop(sources, acc).run(range.count);
  let_next_kernel_start();
  epilogue.store(acc);
}

extern "C" TS_KERNEL(kThreads) tilesweep_gemm_portable(const Arguments args) {
  if constexpr (Gemm::kGrouped) wait_for_previous_kernel();  // It may be writing the groups' offsets.
  if (thread_index() == 0) Scheduler::init_barriers(args);
  Scheduler::fetch_tiles(args);
  run_tile_loop<Scheduler, Tiles, Tile>(
      args, cta_index(), [&](const Tile& tile) __attribute__((always_inline)) {
        compute_tile(args, tile);
        return true;
      });
}

}  // namespace tilesweep::portable
