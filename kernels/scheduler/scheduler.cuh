// The Hopper kernel's persistent schedulers; kernels/scheduler/tile_loop.h has the interface.
#pragma once

#include "kernels/scheduler/tile_loop.h"
#include "kernels/scheduler/tiles.cuh"

namespace tilesweep::hopper {

struct StaticScheduler {
  static TS_DEVICE void init_barriers(const Arguments&) {}
  static TS_DEVICE void serve(const Arguments&) {}
  TS_DEVICE int next(const Arguments& args, int index) { return index + cluster_count(args); }
};

#if TS_DYNAMIC_SCHEDULER

// Each launch leaves its counter as it found it. The host gives launches that may overlap different ones.
struct TicketCounter {
  u32 drawn;
  u32 clusters_done;
};
__device__ TicketCounter ticket_counters[kTicketSlots];

// One warp of a cluster's first CTA draws tickets from a global counter. Its answer goes to the other CTAs
// exactly when there are any.
class DynamicScheduler {
 public:
  static TS_DEVICE void init_barriers(const Arguments& args) {
    constexpr int kReaders = kConsumerWarps + kLoaderWarps;
    ticket_full().init(1);
    ticket_empty().init(kReaders * ctas_per_split(args));
  }

  static TS_DEVICE void serve(const Arguments& args) {
    if (kMulticast && ptx::cluster_rank() != 0) return;
    Tiles tiles;
    Tile unused;
    u32 phase = 1;
    for (int index = cluster_index(args); tiles.locate(args, index, unused); phase ^= 1) {
      ticket_empty().wait(phase);
      index = draw(args, index) + cluster_count(args);
      announce(args, index);
    }
    ticket_empty().wait(phase);  // Peers must not arrive at a CTA that has gone.
    if (args.ticket_slot >= 0 && ptx::lane() == 0) {
      TicketCounter& counter = ticket_counters[args.ticket_slot];
      const u32 last = cluster_count(args) - 1;
      __threadfence();
      if (atomicInc(&counter.clusters_done, last) == last) atomicExch(&counter.drawn, 0);
    }
  }

  TS_DEVICE int next(const Arguments& args, int) {
    ticket_full().wait(phase_);
    phase_ ^= 1;
    const int index =
        ptx::Lanes::read(ptx::lane() == 0 ? *ptx::shared_pointer<volatile int>(kTicketOffset) : 0, 0);
    // A load can wait behind the epilogue's stores while an arrival overtakes it, and would then read the
    // next ticket. Tickets are never negative, but asking makes the arrival wait for the load.
    if (ptx::lane() == 0 && index >= 0)
      multicasts(args) ? ticket_empty().arrive_at(0) : ticket_empty().arrive();
    return index;
  }

 private:
  // With no counter of its own, the launch takes tiles in the static order.
  static TS_DEVICE int draw(const Arguments& args, int index) {
    if (args.ticket_slot >= 0 && ptx::lane() == 0)
      index = atomicAdd(&ticket_counters[args.ticket_slot].drawn, 1);
    return ptx::Lanes::read(index, 0);
  }

  static TS_DEVICE void announce(const Arguments& args, int index) {
    if (ptx::lane() >= ctas_per_split(args)) return;
    if (multicasts(args)) {
      ticket_full().arrive_expecting_at(ptx::lane(), sizeof index);
      ptx::send(ptx::lane(), ptx::shared_address(kTicketOffset), index, ticket_full());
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
TS_DEVICE void for_each_tile(const Arguments& args, Work&& work) {
  walk_tiles<Scheduler, Tiles, Tile>(args, cluster_index(args), [&](const Tile& tile) {
    work(tile);
    return !kSplitK;
  });
}

}  // namespace tilesweep::hopper
