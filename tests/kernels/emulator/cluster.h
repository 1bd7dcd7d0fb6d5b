// Runs one cluster of a kernel on the CPU, with a fibre for each lane.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/emulator/lane.h"
#include "launch/geometry.h"
#include "support/error.h"

namespace emulator {

// To bring races out, a warp runs as far ahead of the others as barriers let it, and shared memory starts as
// NaN.
class Cluster final : public Machine {
 public:
  Cluster(const tilesweep::Geometry& geometry, int warp_lanes, std::function<void(Machine&)> kernel)
      : kernel_(std::move(kernel)),
        threads_(static_cast<int>(geometry.block.x)),
        fibres_(threads_ * geometry.cluster.y),
        warps_(fibres_.size() / warp_lanes),
        ctas_(geometry.cluster.y),
        shared_(geometry.cluster.y, std::vector<unsigned char>(geometry.shared_bytes)) {
    lanes = warp_lanes;
  }

  // Throws Error if a barrier is never reached by all.
  void run(int x) {
    cta_x = x;
    active = this;
    for (auto& memory : shared_) std::ranges::fill(memory, kNan);
    for (int i = 0; i < std::ssize(fibres_); ++i) {
      ucontext_t& context = fibres_[i].context;
      getcontext(&context);
      context.uc_stack = {.ss_sp = fibres_[i].stack.get(), .ss_size = kStackBytes};
      context.uc_link = &home_;
      makecontext(
          &context, [] { active->kernel_(*active), ++active->finished_; }, 0);
      ready_.push_back(i);
    }
    finished_ = 0;
    while (!ready_.empty()) swapcontext(&home_, take_next());
    if (finished_ != fibres_.size()) throw tilesweep::Error("the kernel hangs at a barrier");
  }

  const Offer* exchange(const Offer& offer) override {
    Warp& warp = warps_[current_ / lanes];
    // A lane may make its next offer while others still read this one.
    Offer* offers = warp.offers.at(fibres_[current_].exchanges++ % 2).data();
    offers[current_ % lanes] = offer;
    meet(warp.waiting, lanes);
    return offers;
  }
  void sync_cta() override { meet(ctas_[cta_y], threads_); }
  void sync_cluster() override { meet(cluster_, fibres_.size()); }
  unsigned char* shared_memory(int rank) override { return shared_.at(rank).data(); }

  void copy_async(unsigned target, const void* source, int bytes) override {
    std::memset(&shared_[cta_y].at(target + bytes - 1) + 1 - bytes, kNan, bytes);
    fibres_[current_].copies.back().push_back({shared_memory(cta_y) + target, source, bytes});
  }
  void cp_async_commit() override { fibres_[current_].copies.emplace_back(); }
  void cp_async_wait(int pending) override {
    for (auto& groups = fibres_[current_].copies; std::ssize(groups) > pending + 1; groups.pop_front()) {
      for (const auto& [target, source, bytes] : groups.front()) {
        source == nullptr ? std::memset(target, 0, bytes) : std::memcpy(target, source, bytes);
      }
    }
  }

 private:
  static constexpr std::size_t kStackBytes = 64 << 10;
  static constexpr unsigned char kNan = 0xff;
  static inline thread_local Cluster* active = nullptr;  // makecontext passes no pointers.

  struct Copy {
    unsigned char* target;
    const void* source;
    int bytes;
  };
  struct Fibre {
    ucontext_t context{};
    std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
    unsigned exchanges = 0;
    std::deque<std::vector<Copy>> copies{1};  // The last group is still open.
  };
  struct Warp {
    std::array<std::array<Offer, 64>, 2> offers{};
    std::vector<int> waiting;
  };

  ucontext_t* take_next() {
    current_ = ready_.back();
    ready_.pop_back();
    thread = current_ % threads_;
    cta_y = current_ / threads_;
    return &fibres_[current_].context;
  }

  void meet(std::vector<int>& waiting, std::size_t count) {
    if (waiting.size() + 1 == count) {
      ready_.insert(ready_.end(), waiting.begin(), waiting.end());
      waiting.clear();
      return;
    }
    waiting.push_back(current_);
    ucontext_t* own = &fibres_[current_].context;
    swapcontext(own, ready_.empty() ? &home_ : take_next());
  }

  std::function<void(Machine&)> kernel_;
  int threads_;
  std::vector<Fibre> fibres_;
  std::vector<Warp> warps_;
  std::vector<std::vector<int>> ctas_;  // The fibres that wait at each one's barrier,
  std::vector<int> cluster_;            // and at the cluster's.
  std::vector<std::vector<unsigned char>> shared_;
  std::vector<int> ready_;
  std::size_t finished_ = 0;
  int current_ = 0;
  ucontext_t home_{};
};

}  // namespace emulator
