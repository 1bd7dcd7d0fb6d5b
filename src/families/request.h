// A call to the C interface in the terms that families use, and the checks that its entry points share.
#pragma once

#include <algorithm>
#include <cstring>
#include <variant>

#include "families/call.h"
#include "launch/geometry.h"
#include "problem/problem.h"
#include "support/error.h"
#include "tilesweep.h"

namespace tilesweep {

struct Family;

struct Request {
  const Family* family = nullptr;
  Backend backend = Backend::cuda;
  Call call;
  Operands operands;
  std::size_t workspace_bytes = 0;

  bool empty() const { return call.m == 0 || call.n == 0; }
};

// The argument of one of the entry points.
using EntryArguments = std::variant<tilesweep_gemm_args, tilesweep_quantize_args, tilesweep_step_args>;

// Whether the pointers will be followed, and so must not be null.
enum class Pointers : bool { ignored, required };

// Each is defined in its family's folder, and throws UsageError that names the field at fault.
Request read_request(const tilesweep_gemm_args* args, Pointers pointers);
Request read_request(const tilesweep_quantize_args* args, Pointers pointers);
Request read_request(const tilesweep_step_args* args, Pointers pointers);

namespace c_interface {

static_assert(TILESWEEP_HIP == static_cast<int>(Backend::hip) &&
              TILESWEEP_CPU == static_cast<int>(Backend::cpu));
static_assert(TILESWEEP_FP16 == static_cast<int>(DType::fp16) &&
              TILESWEEP_INT8 == static_cast<int>(DType::int8));

// The throws are out of line, so that the checks are small enough to inline.
[[noreturn]] void throw_out_of_range(const char* field, std::int64_t value, std::int64_t low,
                                     std::int64_t high);
[[noreturn]] void throw_bad_pointer(const char* field, const void* pointer, int element_bytes);

inline std::int64_t in_range(const char* field, std::int64_t value, std::int64_t low, std::int64_t high) {
  if (value < low || value > high) throw_out_of_range(field, value, low, high);
  return value;
}

inline std::int64_t stride_of(const char* field, std::int64_t stride, std::int64_t width) {
  constexpr std::int64_t kMaxStride = std::int64_t{1} << 38;  // TMA takes strides below 2^40 bytes.
  return stride == 0 ? width : in_range(field, stride, width, kMaxStride);
}

inline Backend backend_of(std::int32_t backend) {
  return static_cast<Backend>(in_range("backend", backend, TILESWEEP_CUDA, TILESWEEP_CPU));
}

inline bool is_aligned(const void* pointer, unsigned bytes) {
  return (reinterpret_cast<std::uintptr_t>(pointer) & (bytes - 1)) == 0;
}

inline void check_pointer(const char* field, const void* pointer, int element_bytes, bool required) {
  if ((required && pointer == nullptr) || !is_aligned(pointer, element_bytes))
    throw_bad_pointer(field, pointer, element_bytes);
}

// A caller that was built with an earlier header passes a shorter struct. The fields that it lacks are zero.
template <typename Args>
Args read_struct(const Args* given, std::initializer_list<std::size_t> earlier_sizes = {}) {
  if (given == nullptr) throw UsageError("args is null");
  if (given->size == sizeof(Args)) return *given;
  if (std::ranges::count(earlier_sizes, given->size) == 0)
    throw UsageError("args->size is {}, but this library takes {}", given->size, sizeof(Args));
  Args args{};
  std::memcpy(&args, given, given->size);
  return args;
}

}  // namespace c_interface
}  // namespace tilesweep
