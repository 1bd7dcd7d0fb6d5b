// Workspaces for the calls that bring none.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "device/cuda/cuda.h"
#include "families/kernel.h"

namespace tilesweep {

// Launches that may overlap never share a workspace. A stream keeps one for good. A graph may replay on any
// stream, so it has its own until it is destroyed. Nothing is allocated during capture: graphs take spares.
//
// Safe to share between threads that have the device current. It must outlive those graphs.
class Workspaces {
 public:
  explicit Workspaces(Device& device) : device_(device) {}

  // Allocates the stream's workspace and the spares, unless the stream is being captured.
  void reserve(Stream stream);
  // Launches with the stream's workspace, or with none if all are taken.
  void launch(const Plan& plan, Operands operands, Stream stream);

 private:
  struct Workspace {
    Buffer memory;
    // A plan may launch several kernels, and another thread's must not come between them.
    std::mutex launching;
  };

  // These need `mutex_`.
  void reclaim_from_graphs();
  Workspace* workspace_for(const CudaSequence& sequence, Stream stream);
  bool add_spare();

  Device& device_;
  std::mutex mutex_;
  std::deque<Workspace> all_;
  std::vector<Workspace*> spares_;
  std::map<CudaSequence, Workspace*> owners_;
  bool out_of_memory_ = false;
  // The driver reports destroyed graphs from its own thread, which must not wait for a lock that is held
  // across a call to the driver.
  std::mutex ended_mutex_;
  std::vector<CudaSequence> ended_;
};

}  // namespace tilesweep
