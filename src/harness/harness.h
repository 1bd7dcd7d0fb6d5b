#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/compiler.h"
#include "device/device.h"
#include "families/family.h"
#include "families/reference.h"

namespace tilesweep {

// The jobs of kernels/harness/jobs.h that every operation needs.
inline constexpr HarnessJob kStampJob{"Stamp"};
inline constexpr HarnessJob kEvictJob{"Evict"};
inline constexpr HarnessJob kFillJob{"Fill"};
inline constexpr HarnessJob kCompareJob{"Compare"};

// How much must be read before a byte is certain to have left the cache.
std::size_t eviction_bytes(const DeviceInfo& device);

// Enough blocks for a job that shares `cells` items out with for_each_cell.
std::int64_t job_blocks(const DeviceInfo& device, std::int64_t cells);

Program harness_program(const HarnessJob& job);
// The programs that a Testbed for this operation loads.
std::vector<Program> harness_programs(const Operation& operation);

// What the testbeds of one device share: a stream, loaded kernels, and memory that is allocated and filled
// once. It serves one thread, and the device must outlive it.
class Harness {
 public:
  // Verification alone needs no cold cache, and so not the memory that evicts it.
  enum class Use : bool { timing, verification_only };

  explicit Harness(Device& device, Use use = Use::timing);

  Device& device() const { return device_; }
  Stream stream() const { return stream_.get(); }

  // Compiles the program unless the cache has it. Throws CompileError.
  std::shared_ptr<const Function> load(const Program& program);
  std::unique_ptr<Plan> plan(const Config& config, const Call& call);
  void* workspace();
  // On this stream, and with that workspace.
  void launch(const Plan& plan, Operands operands);

  // Runs a job with enough threads for `cells` items of work.
  template <typename Arguments>
  void run(const HarnessJob& job, Arguments arguments, std::int64_t cells) {
    launch(job, &arguments, blocks_for(cells));
  }
  void launch(const HarnessJob& job, void* arguments, std::int64_t blocks);
  std::int64_t blocks_for(std::int64_t cells) const { return job_blocks(device_.info(), cells); }

  // Memory with any contents. It serves a later call once its last owner has let go.
  Buffer borrow(std::size_t bytes);
  // The same with these contents. Null if there are none.
  Buffer upload(std::span<const std::int32_t> values);
  // At least `bytes` of random elements that nothing writes to. Each role has its own.
  enum class Role : std::uint8_t { rotated, fixed, scales };
  Buffer pool(Role role, DType dtype, std::size_t bytes);
  // The same for packed 4-bit weights.
  Buffer record_pool(const four_bit::Layout& layout, std::size_t bytes);

  // `release` frees what memory it can when an allocation fails.
  void on_low_memory(std::function<void()> release) { release_ = std::move(release); }

  // How many copies of an operand a benchmark must go through for each to be cold.
  std::size_t copies_to_rotate(std::size_t bytes) const;
  void evict_cache();

 private:
  struct Sized {
    Buffer buffer;
    std::size_t bytes = 0;
  };

  std::size_t eviction_bytes() const { return tilesweep::eviction_bytes(device_.info()); }
  Buffer allocate(std::size_t bytes);

  Device& device_;
  Use use_;
  std::shared_ptr<void> stream_;
  CompileCache cache_;
  std::unique_ptr<Compiler> compiler_;
  std::map<std::string, std::shared_ptr<const Function>> functions_;
  std::map<std::string_view, std::shared_ptr<const Function>> jobs_;  // By name.
  std::vector<Sized> spare_;
  std::map<std::pair<Role, DType>, Sized> pools_;
  Sized record_pool_;  // Of the last layout that was asked for.
  four_bit::Layout record_layout_;
  Buffer eviction_;
  Buffer workspace_;
  std::function<void()> release_;
};

}  // namespace tilesweep
