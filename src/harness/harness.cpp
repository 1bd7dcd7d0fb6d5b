#include "harness/harness.h"

#include <algorithm>
#include <array>

#include "device/kernel_source.h"
#include "harness/layout.h"

namespace tilesweep {
namespace {

constexpr int kBlocksPerSm = 8;
// A server CPU's shared cache can be hundreds of megabytes, of which one core gets little.
constexpr std::size_t kMaxCpuRotationBytes = std::size_t{16} << 20;
// Each holds a descriptor on the CPU.
constexpr std::size_t kMaxLoadedFunctions = 768;
constexpr std::int64_t kPoolWidth = std::int64_t{1} << 16;

}  // namespace

Program harness_program(const HarnessJob& job) {
  const std::string source =
      job.source.empty() ? kernel_source("harness/harness.cu") : with_kernel_includes(job.source);
  return {fmt::format("#define JOB {}\n{}", job.name, source), "harness_job"};
}

std::vector<Program> harness_programs(const Operation& operation) {
  std::vector<HarnessJob> jobs = operation.reference().jobs();
  jobs.insert(jobs.end(), {kFillJob, kCompareJob, kEvictJob, kStampJob});
  std::vector<Program> programs(jobs.size());
  std::ranges::transform(jobs, programs.begin(), harness_program);
  return programs;
}

Harness::Harness(Device& device, Use use)
    : device_(device), use_(use), stream_(device.create_stream()), cache_(device.info().compiler) {}

std::shared_ptr<const Function> Harness::load(const Program& program) {
  const std::string key = cache_.key(program);
  if (const auto loaded = functions_.find(key); loaded != functions_.end()) return loaded->second;
  std::optional<std::string> binary = cache_.find(key);
  if (!binary) {
    if (!compiler_) compiler_ = open_compiler(device_.info().backend, device_.info().arch);
    binary = cache_.get(program, *compiler_);
  }
  if (functions_.size() >= kMaxLoadedFunctions) functions_.clear();
  return functions_[key] = device_.load(*binary, program.entry);
}

std::unique_ptr<Plan> Harness::plan(const Config& config, const Call& call) {
  const std::optional<Program> program = config.program(call);
  return config.kernel().plan(config.values, call, device_, program ? load(*program) : nullptr);
}

void* Harness::workspace() {
  if (!workspace_) workspace_ = allocate(kMaxWorkspaceBytes);
  return workspace_.get();
}

void Harness::launch(const Plan& plan, Operands operands) {
  if (plan.workspace_bytes() > 0) operands.workspace = workspace();
  plan.launch(operands, stream());
}

std::int64_t job_blocks(const DeviceInfo& device, std::int64_t cells) {
  return std::clamp<std::int64_t>(ceil_div(cells, 4 * harness::kThreads), 1,
                                  std::int64_t{kBlocksPerSm} * device.sm_count);
}

void Harness::launch(const HarnessJob& job, void* arguments, std::int64_t blocks) {
  std::shared_ptr<const Function>& function = jobs_[job.name];
  if (!function) function = load(harness_program(job));
  const int threads = job.name == kStampJob.name ? 32 : harness::kThreads;
  function->launch({.grid = {blocks}, .block = {threads}}, &arguments, stream());
}

Buffer Harness::allocate(std::size_t bytes) {
  try {
    return device_.allocate(bytes);
  } catch (const DeviceFault&) {
    throw;
  } catch (const DeviceError&) {
    device_.synchronize(stream());
    if (release_) release_();
    spare_.clear();
    std::erase_if(pools_, [](const auto& pool) { return pool.second.buffer.use_count() == 1; });
    record_pool_ = {};
    return device_.allocate(bytes);
  }
}

Buffer Harness::borrow(std::size_t bytes) {
  const auto idle = [](const Sized& spare) { return spare.buffer.use_count() == 1; };
  const auto fit =
      std::ranges::find_if(spare_, [&](const Sized& spare) { return idle(spare) && spare.bytes >= bytes; });
  if (fit != spare_.end()) return fit->buffer;
  std::erase_if(spare_, idle);
  // With room to grow, a run over ascending sizes allocates only now and then.
  const std::size_t roomy = bytes + std::min(bytes / 2, 2 * eviction_bytes());
  Buffer buffer = allocate(roomy);
  spare_.insert(std::ranges::upper_bound(spare_, roomy, {}, &Sized::bytes), {buffer, roomy});
  return buffer;
}

Buffer Harness::pool(Role role, DType dtype, std::size_t bytes) {
  const auto known = pools_.find({role, dtype});
  if (known != pools_.end() && known->second.bytes >= bytes) return known->second.buffer;
  pools_.erase({role, dtype});
  const std::int64_t row_bytes = kPoolWidth * dtype_bits(dtype) / 8;
  const std::int64_t rows =
      ceil_div(static_cast<std::int64_t>(bytes + std::min(bytes / 4, eviction_bytes())) + 1, row_bytes);
  const Buffer buffer = allocate(rows * row_bytes);
  const harness::Pattern pattern =
      role == Role::scales ? harness::Pattern::scales : harness::Pattern::centred;
  run(kFillJob,
      harness::Fill{.target = matrix_at(Extent::dense(rows, kPoolWidth, dtype), buffer.get()),
                    .pattern = pattern,
                    .seed = static_cast<unsigned>(role),
                    .gain = 1},
      rows * kPoolWidth);
  pools_[{role, dtype}] = {buffer, static_cast<std::size_t>(rows * row_bytes)};
  return buffer;
}

Buffer Harness::upload(std::span<const std::int32_t> values) {
  if (values.empty()) return nullptr;
  Buffer buffer = borrow(values.size_bytes());
  device_.copy(buffer.get(), values.data(), values.size_bytes(), stream());
  return buffer;
}

Buffer Harness::record_pool(const four_bit::Layout& layout, std::size_t bytes) {
  if (record_layout_ == layout && record_pool_.bytes >= bytes) return record_pool_.buffer;
  record_pool_ = {};
  const std::size_t record_bytes = layout.record_bytes();
  const std::size_t records = ceil_div(bytes + std::min(bytes / 4, eviction_bytes()), record_bytes);
  const Buffer buffer = allocate(records * record_bytes);
  run(kFillRecordsJob,
      harness::FillRecords{layout, reinterpret_cast<u32*>(buffer.get()), static_cast<i64>(records)},
      static_cast<std::int64_t>(records) * four_bit::kCodeWords);
  record_layout_ = layout;
  record_pool_ = {buffer, records * record_bytes};
  return buffer;
}

std::size_t eviction_bytes(const DeviceInfo& device) {
  const std::size_t bytes = 3 * std::max<std::size_t>(device.cache_bytes, std::size_t{1} << 20);
  return device.backend == Backend::cpu ? std::min(bytes, kMaxCpuRotationBytes) : bytes;
}

// An evict-first load leaves older lines in the cache, however much it reads. So on a GPU the rotation is
// longer than one plan's turn, and the next plan's loads evict those lines before they are read again.
std::size_t Harness::copies_to_rotate(std::size_t bytes) const {
  constexpr std::size_t kMostCopies = 1024;
  const DeviceInfo& info = device_.info();
  const std::size_t longer =
      info.backend == Backend::cpu ? 0 : std::min(32 * info.cache_bytes, info.memory_bytes / 32);
  return std::max(eviction_bytes() / bytes, std::min(longer / bytes, kMostCopies)) + 1;
}

void Harness::evict_cache() {
  // Rotation alone has to do on the CPU, where this would take longer than most kernels.
  if (device_.info().backend == Backend::cpu || use_ == Use::verification_only) return;
  if (!eviction_) {
    eviction_ = allocate(eviction_bytes());
    device_.fill(eviction_.get(), 0, eviction_bytes(), stream());
  }
  auto* const words = reinterpret_cast<u64*>(eviction_.get());
  const auto count = static_cast<std::int64_t>(eviction_bytes() / sizeof(u64));
  run(kEvictJob, harness::Evict{words, count, words}, count);
}

}  // namespace tilesweep
