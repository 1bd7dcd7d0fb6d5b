#include "runtime/workspaces.h"

#include <utility>

namespace tilesweep {
namespace {

constexpr std::size_t kMostWorkspaces = 16;
constexpr std::size_t kSpareWorkspaces = 2;

}  // namespace

void Workspaces::reclaim_from_graphs() {
  const std::lock_guard lock(ended_mutex_);
  for (const CudaSequence& sequence : std::exchange(ended_, {})) {
    if (const auto owner = owners_.extract(sequence)) spares_.push_back(owner.mapped());
  }
}

bool Workspaces::add_spare() {
  if (out_of_memory_ || all_.size() == kMostWorkspaces) return false;
  try {
    const CudaRelaxedCapture others_may_capture;
    Buffer memory = device_.allocate(kMaxWorkspaceBytes);
    all_.emplace_back().memory = std::move(memory);
    spares_.push_back(&all_.back());
    return true;
  } catch (const DeviceFault&) {
    throw;
  } catch (const DeviceError&) {
    out_of_memory_ = true;  // Asking again would slow every call.
    return false;
  }
}

Workspaces::Workspace* Workspaces::workspace_for(const CudaSequence& sequence, Stream stream) {
  if (const auto known = owners_.find(sequence); known != owners_.end()) return known->second;
  reclaim_from_graphs();
  const bool captured = sequence.capture != 0;
  if (captured ? spares_.empty() : !add_spare()) return nullptr;
  Workspace* const workspace = spares_.back();
  spares_.pop_back();
  if (captured) {
    when_graph_is_destroyed(stream, [this, sequence] {
      const std::lock_guard lock(ended_mutex_);
      ended_.push_back(sequence);
    });
  }
  return owners_[sequence] = workspace;
}

void Workspaces::reserve(Stream stream) {
  const CudaSequence sequence = cuda_sequence(stream);
  if (sequence.capture != 0) return;
  const std::lock_guard lock(mutex_);
  workspace_for(sequence, stream);
  reclaim_from_graphs();
  while (spares_.size() < kSpareWorkspaces && add_spare()) {
  }
}

void Workspaces::launch(const Plan& plan, Operands operands, Stream stream) {
  const CudaSequence sequence = cuda_sequence(stream);
  std::unique_lock lock(mutex_);
  Workspace* const workspace = workspace_for(sequence, stream);
  lock.unlock();
  if (workspace == nullptr) return plan.launch(operands, stream);
  operands.workspace = workspace->memory.get();
  const std::lock_guard launching(workspace->launching);
  plan.launch(operands, stream);
}

}  // namespace tilesweep
