#include "harness/test_data.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tilesweep {
namespace {

// A NaN in each type, so that a kernel that uses what lies between or after the rows is wrong.
constexpr std::uint8_t kPaddingByte = 0xff;

std::size_t room_for_floats(const Operand& operand) {
  return room_for(Extent::dense(operand.extent.rows, operand.extent.columns, DType::fp32));
}

// Lays the operands out in one buffer, in the order in which the reference asks for them.
class DataBuilder final : public TestDataBuilder {
 public:
  DataBuilder(Harness& harness, std::vector<Operand> operands, DataSet set,
              std::span<const std::int32_t> ends, std::span<const std::int32_t> rows)
      : harness_(harness), operands_(std::move(operands)), set_(set), ends_(ends) {
    std::size_t bytes = 0;
    for (const Operand& operand : operands_)
      bytes += operand.is_output() ? room_for_floats(operand)
                                   : room_for(padded_extent(operand)) + kOperandAlignment;
    data_.memory = harness.borrow(bytes);
    next_ = data_.memory.get();
    data_.gathered_rows = harness.upload(rows);
  }

  const DeviceInfo& device() const override { return harness_.device().info(); }
  std::span<const std::int32_t> group_ends() const override { return ends_; }
  const std::int32_t* gathered_rows() const override {
    return reinterpret_cast<const std::int32_t*>(data_.gathered_rows.get());
  }

  const Operand* find(std::string_view name) const override {
    const auto found = std::ranges::find(operands_, name, &Operand::name);
    return found == operands_.end() ? nullptr : &*found;
  }

  harness::Matrix fill(std::string_view name, const Contents& contents) override {
    const Operand* const operand = find(name);
    if (operand == nullptr) return matrix_at({}, nullptr);
    const Extent extent = contents.with_padding ? padded_extent(*operand) : operand->extent;
    std::byte* const data = take(room_for(extent) + kOperandAlignment, kPaddingByte) + skew_of(extent);
    operand->bind(data_.inputs, data);
    const harness::Fill job{matrix_at(extent, data), contents.pattern,
                            ++seed_ + 16 * static_cast<unsigned>(set_),
                            static_cast<unsigned>(contents.mirrored), static_cast<float>(contents.gain)};
    harness_.run(kFillJob, job, extent.cells());
    return job.target;
  }

  void* reserve(std::string_view name) override {
    const Operand* const operand = find(name);
    if (operand == nullptr) return nullptr;
    std::byte* const data = take(room_for(operand->extent) + kOperandAlignment, kPaddingByte);
    if (operand->is_input()) operand->bind(data_.inputs, data);
    return data;
  }

  float* zeros(std::string_view name) override {
    const Operand* const operand = find(name);
    if (operand == nullptr) return nullptr;
    auto* const data = reinterpret_cast<float*>(take(room_for_floats(*operand), 0));
    if (operand->is_output()) data_.expected[operand->name] = data;
    return data;
  }

  void launch(const HarnessJob& job, void* arguments, std::int64_t blocks) override {
    harness_.launch(job, arguments, blocks);
  }
  std::int64_t blocks_for(std::int64_t cells) const override { return harness_.blocks_for(cells); }

  TestData finish() { return std::move(data_); }

 private:
  std::byte* take(std::size_t bytes, std::uint8_t value) {
    harness_.device().fill(next_, value, bytes, harness_.stream());
    return std::exchange(next_, next_ + bytes);
  }

  Harness& harness_;
  std::vector<Operand> operands_;
  DataSet set_;
  std::span<const std::int32_t> ends_;
  TestData data_;
  std::byte* next_ = nullptr;
  unsigned seed_ = 0;
};

}  // namespace

std::string_view data_set_name(DataSet set) {
  constexpr std::array kNames{"exact", "random", "all-positive", "random"};
  return kNames.at(static_cast<std::size_t>(set));
}

TestData make_test_data(Harness& harness, const Operation& operation, const Call& call, DataSet set,
                        std::span<const std::int32_t> ends) {
  DataBuilder builder(harness, operation.operands(call), set, ends, gathered_rows(call, ends));
  operation.reference().make_data(builder, call, set);
  return builder.finish();
}

}  // namespace tilesweep
