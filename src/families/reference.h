// How an operation is verified. The operation describes its data and its reference, and the harness runs
// them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "device/device_info.h"
#include "families/operand.h"
#include "kernels/harness/jobs.h"

namespace tilesweep {

enum class DataSet : std::uint8_t {
  exact,     // Small integers. A product of them is exact, so any one dropped term shows.
  random,    // Centred on zero.
  positive,  // Shows accumulators that have too few bits.
  vendor,    // Random, but with what the vendor's library needs, and with a tolerance for how it adds.
};

// An element is right if it is within `relative` times its expected value, plus `absolute`, of that value.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// The most by which rounding changes a normal number, relative to it.
constexpr double unit_roundoff(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::fp16 ? 0x1p-11 : 0x1p-24;
}

// The distance between fp16's subnormal numbers.
inline constexpr double kSubnormalStep = 0x1p-24;

// A kernel that makes or checks test data, or packs weights. It compiles for CUDA, HIP and the CPU.
struct HarnessJob {
  std::string_view name;  // Of the struct that is its one argument, as tilesweep::harness names it.
  // The source that defines it, if that is not kernels/harness/harness.cu. It must last as long as the
  // process.
  std::string_view source = {};
};

// The harness times packed weights on what this makes, so an operation that has some lists it among its jobs.
inline constexpr HarnessJob kFillRecordsJob{"FillRecords"};

// The harness's side of making one data set. Its operands are those of Operation::operands, and the work is
// queued on one stream.
class TestDataBuilder {
 public:
  struct Contents {
    harness::Pattern pattern = harness::Pattern::centred;
    std::int64_t mirrored = 0;  // As in harness::Fill.
    double gain = 1;
    bool with_padding = false;  // Also fills what a vendor's library reads beyond a scale.
  };

  virtual ~TestDataBuilder() = default;

  virtual const DeviceInfo& device() const = 0;
  // Each group's end row. A call with no groups has one.
  virtual std::span<const std::int32_t> group_ends() const = 0;
  // Operands::a_rows, on the device. Null unless the call gathers.
  virtual const std::int32_t* gathered_rows() const = 0;
  // Null if the call has no such operand.
  virtual const Operand* find(std::string_view name) const = 0;

  // Makes an input. The result has no data if the call has no such operand.
  virtual harness::Matrix fill(std::string_view name, const Contents& contents) = 0;
  // Memory for an input or for scratch that a job of the reference fills. Null if there is no such operand.
  virtual void* reserve(std::string_view name) = 0;
  // Dense, 4-byte zeros for each element of an output or of FP32 scratch. What the reference leaves in those
  // of an output is what kernels are compared with.
  virtual float* zeros(std::string_view name) = 0;

  // `arguments` is the job's struct.
  virtual void launch(const HarnessJob& job, void* arguments, std::int64_t blocks) = 0;
  // Enough for a job that shares `cells` items out with for_each_cell.
  virtual std::int64_t blocks_for(std::int64_t cells) const = 0;
};

class Reference {
 public:
  virtual ~Reference() = default;

  // Those that `make_data` launches, so that they can be compiled ahead.
  virtual std::vector<HarnessJob> jobs() const = 0;
  // Fills every input, and computes what every output should be.
  virtual void make_data(TestDataBuilder& builder, const Call& call, DataSet set) const = 0;
  virtual Tolerance tolerance(const Call& call, DataSet set) const = 0;
  // For an operation whose outputs differ in their precision.
  virtual Tolerance tolerance_of(std::string_view /*output*/, const Call& call, DataSet set) const {
    return tolerance(call, set);
  }

  // Whether the data of a call is the first rows of the data of one with a larger M.
  virtual bool smaller_m_is_prefix() const { return false; }
  // If not, DataSet::vendor differs from DataSet::random only in its tolerance.
  virtual bool has_vendor_data() const { return false; }
  // A call with the same M that is cheaper to verify, and that most likely compiles to the same program.
  virtual Call narrowed(const Call& call) const { return call; }
};

// What most inputs hold in each data set.
constexpr harness::Pattern pattern_for(DataSet set, harness::Pattern exact) {
  if (set == DataSet::exact) return exact;
  return set == DataSet::positive ? harness::Pattern::positive : harness::Pattern::centred;
}

inline harness::Matrix matrix_at(const Extent& extent, const void* data) {
  return {const_cast<void*>(data), extent.rows, extent.columns, extent.stride, extent.dtype};
}

// At most twice `enough`, and with the same remainder as `extent` by any tile that divides `enough`.
constexpr std::int64_t shrunk_extent(std::int64_t extent, std::int64_t enough) {
  return extent < enough ? extent : enough + extent % enough;
}

}  // namespace tilesweep
