// The Hopper kernel's persistent schedulers; kernels/scheduler/tile_loop.h has the interface.
#pragma once

#include "kernels/hopper/tiles.cuh"
#include "kernels/scheduler/tile_loop.h"

namespace tilesweep::hopper {

struct StaticScheduler {
  static TS_INLINE void init_barriers(const Arguments&) {}
  static TS_INLINE void fetch_tiles(const Arguments&) {}
  TS_INLINE int next(const Arguments& args, int index) { return index + cluster_count(args); }
};

#if TS_DYNAMIC_SCHEDULER

// A launch resets its counter before it ends. The host gives different counters to launches that may overlap.
struct TicketCounter {
  u32 drawn;
  u32 clusters_done;
};
__device__ TicketCounter ticket_counters[kTicketSlots];

// One warp of a cluster's first CTA takes tile numbers (tickets) from a global atomic counter. If the cluster
// has other CTAs, it sends each ticket to them through distributed shared memory.
class DynamicScheduler {
 public:
  static TS_INLINE void init_barriers(const Arguments& args) {
    constexpr int kReaders = kConsumerWarps + kLoaderWarps;
    ticket_full().init(1);
    ticket_empty().init(kReaders * ctas_per_split(args));
  }

  static TS_INLINE void fetch_tiles(const Arguments& args) {
    if (kMulticast && ptx::cluster_rank() != 0) return;
    Tiles tiles;
    Tile unused;
    u32 phase = 1;
    for (int index = cluster_index(args); tiles.locate(args, index, unused); phase ^= 1) {
      ticket_empty().wait(phase);
      index = draw(args, index) + cluster_count(args);
      broadcast(args, index);
    }
    ticket_empty().wait(phase);  // This CTA must not exit while peers still arrive on its mbarrier.
    if (args.ticket_slot >= 0 && ptx::lane() == 0) {
      TicketCounter& counter = ticket_counters[args.ticket_slot];
      const u32 last = cluster_count(args) - 1;
      __threadfence();
      if (atomicInc(&counter.clusters_done, last) == last) atomicExch(&counter.drawn, 0);
    }
  }

  TS_INLINE int next(const Arguments& args, int) {
    ticket_full().wait(phase_);
    phase_ ^= 1;
    const int index =
        ptx::Lanes::read(ptx::lane() == 0 ? *ptx::shared_pointer<volatile int>(kTicketOffset) : 0, 0);
    // The ticket's load can queue behind the epilogue's stores, and the arrival could overtake it, so that it
    // read the next ticket. `index >= 0` is always true, but makes the arrival depend on the load.
    if (ptx::lane() == 0 && index >= 0)
      multicasts(args) ? ticket_empty().arrive_at(0) : ticket_empty().arrive();
    return index;
  }

 private:
  // With no counter of its own, the launch takes tiles in the static order.
  static TS_INLINE int draw(const Arguments& args, int index) {
    if (args.ticket_slot >= 0 && ptx::lane() == 0)
      index = atomicAdd(&ticket_counters[args.ticket_slot].drawn, 1);
    return ptx::Lanes::read(index, 0);
  }

  static TS_INLINE void broadcast(const Arguments& args, int index) {
    if (ptx::lane() >= ctas_per_split(args)) return;
    if (multicasts(args)) {
      ticket_full().arrive_expecting_at(ptx::lane(), sizeof index);
      ptx::st_async(ptx::lane(), ptx::shared_address(kTicketOffset), index, ticket_full());
    } else {
      *ptx::shared_pointer<volatile int>(kTicketOffset) = index;
      ticket_full().arrive();
    }
  }

  u32 phase_ = 0;
};

using Scheduler = DynamicScheduler;
#else
using Scheduler = StaticScheduler;
#endif

// A whole warp calls this.
template <typename Work>
TS_INLINE void for_each_tile(const Arguments& args, Work&& work) {
  run_tile_loop<Scheduler, Tiles, Tile>(args, cluster_index(args), [&](const Tile& tile) {
    work(tile);
    return !kSplitK;
  });
}

}  // namespace tilesweep::hopper
