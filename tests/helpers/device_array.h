#pragma once

#include <vector>

#include "device/device.h"

namespace tilesweep {

// A copy of a vector in a device's memory. An empty one has no address.
template <typename T>
class DeviceArray {
 public:
  DeviceArray(Device& device, const std::vector<T>& values) : device_(device), size_(values.size()) {
    if (values.empty()) return;
    memory_ = device.allocate(size_ * sizeof(T));
    write(values);
  }

  T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  void write(const std::vector<T>& values) const {
    device_.copy(data(), values.data(), size_ * sizeof(T), nullptr);
  }
  // After the work of `stream`.
  std::vector<T> read(Stream stream = nullptr) const {
    std::vector<T> values(size_);
    device_.copy(values.data(), data(), size_ * sizeof(T), stream);
    return values;
  }

 private:
  Device& device_;
  std::size_t size_;
  Buffer memory_;
};

}  // namespace tilesweep
