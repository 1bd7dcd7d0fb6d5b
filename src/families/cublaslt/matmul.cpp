// cuBLASLt is column-major, so it computes D^T = W * A^T: its first operand is our W.
#include "families/cublaslt/matmul.h"

#include <map>

#include "device/cuda/cuda.h"
#include "support/shared_library.h"

namespace tilesweep::cublaslt {
namespace {

void require(int status) {
  if (status != 0) throw DeviceError("cuBLASLt failed with status {}", status);
}

struct Library {
  Api api;
  int version = 0;
  std::string problem;  // Why it did not load.
};

const Library& library() {
  static const Library loaded = [] {
    Library result;
    try {
      const SharedLibrary file("cuBLASLt", cuda_library_candidates("cublasLt"));
#define TILESWEEP_BIND(member, symbol, parameters) file.bind(result.api.member, #symbol);
      TILESWEEP_CUBLASLT_FUNCTIONS(TILESWEEP_BIND)
#undef TILESWEEP_BIND
      std::size_t (*version)() = nullptr;
      file.bind(version, "cublasLtGetVersion");
      result.version = static_cast<int>(version());
    } catch (const Error& error) {
      result.problem = error.what();
    }
    return result;
  }();
  return loaded;
}

// Handles are never destroyed: graphs may refer to their kernels, and the driver may be gone at exit.
void* context_handle() {
  if (library().version == 0) throw DeviceError("{}", library().problem);
  static std::mutex mutex;
  static std::map<std::uint64_t, void*> handles;
  const CudaContextScope context(nullptr);
  const std::lock_guard lock(mutex);
  void*& handle = handles[context.id()];
  if (handle == nullptr) {
    const CudaRelaxedCapture may_allocate;
    require(library().api.create(&handle));
  }
  return handle;
}

template <typename Create, typename... Arguments>
std::shared_ptr<void> make_object(Create create, int (*destroy)(void*), Arguments... arguments) {
  void* object = nullptr;
  require(create(&object, arguments...));
  return {object, destroy};
}

class AlgorithmPlan final : public Plan {
 public:
  AlgorithmPlan(std::shared_ptr<Matmul> matmul, const Heuristic& algorithm)
      : matmul_(std::move(matmul)), algorithm_(algorithm) {}

  std::size_t workspace_bytes() const override { return algorithm_.workspace_bytes; }

  // Another algorithm would give other bits, so with no workspace this one gets memory from the stream.
  void launch(const Operands& operands, Stream stream) const override {
    if (operands.workspace != nullptr || workspace_bytes() == 0)
      return matmul_->launch(algorithm_, operands, stream);
    const Buffer memory = allocate_in_stream(workspace_bytes(), stream);
    Operands with_workspace = operands;
    with_workspace.workspace = memory.get();
    matmul_->launch(algorithm_, with_workspace, stream);
  }

 private:
  std::shared_ptr<Matmul> matmul_;
  Heuristic algorithm_;
};

}  // namespace

int installed_version() { return library().version; }

template <typename Value>
void Matmul::set(int attribute, const Value& value) {
  require(api_.set_attribute(description_.get(), attribute, &value, sizeof(Value)));
}

Matmul::Matmul(const GemmFormat& format, const Call& call)
    : api_(library().api),
      handle_(context_handle()),
      scaled_(format.scale.has_value()),
      bias_(call.bias),
      description_(make_object(api_.describe, api_.destroy_description, kComputeFloat, kFloat)),
      w_(layout(format.input_dtype(call), call.k, call.n, call.ldw)),
      a_(layout(format.input_dtype(call), call.k, call.m, call.lda)),
      d_(layout(call.dtype, call.n, call.m, call.ldd)) {
  set(kAttributeTransposeA, kTranspose);
  if (bias_) set(kAttributeEpilogue, kEpilogueBias);
  if (format.block_scaled()) {
    set(kAttributeScaleModeA, kScalePer128x128);
    set(kAttributeScaleModeB, kScalePer128);
  } else if (scaled_) {
    set(kAttributeScaleModeA, call.w_scale_per_row ? kScalePerRow : kScaleScalar);
    set(kAttributeScaleModeB, call.a_scale_per_row ? kScalePerRow : kScaleScalar);
  }
}

std::vector<Heuristic> Matmul::algorithms(Algorithms allowed, int count) {
  const std::uint32_t alignment = allowed == Algorithms::all ? 256 : 16;
  // The heuristics look only at these pointers' alignment.
  const auto* aligned = reinterpret_cast<const float*>(std::uintptr_t{alignment});
  point_at({.bias = aligned, .a_scale = aligned, .w_scale = aligned});

  const auto preference = make_object(api_.create_preference, api_.destroy_preference);
  const auto prefer = [&](int attribute, auto value) {
    require(api_.set_preference(preference.get(), attribute, &value, sizeof value));
  };
  prefer(kPreferenceWorkspace, kMaxWorkspaceBytes);
  for (const int operand : kPreferenceAlignments) prefer(operand, alignment);
  if (allowed == Algorithms::exact) prefer(kPreferenceReductions, kReduceInComputeType);

  const CudaRelaxedCapture may_load_kernels;
  std::vector<Heuristic> found(count);
  require(api_.heuristics(handle_, description_.get(), w_.get(), a_.get(), d_.get(), d_.get(),
                          preference.get(), count, found.data(), &count));
  found.resize(count);
  return found;
}

bool Matmul::adopt(Heuristic& algorithm) {
  Heuristic checked{};
  const int status = api_.check_algorithm(handle_, description_.get(), w_.get(), a_.get(), d_.get(), d_.get(),
                                          &algorithm.algorithm, &checked);
  algorithm.workspace_bytes = checked.workspace_bytes;
  return status == 0 && checked.workspace_bytes <= kMaxWorkspaceBytes;
}

void Matmul::launch(const Heuristic& algorithm, const Operands& operands, Stream stream) {
  const float one = 1;
  const float zero = 0;
  const std::lock_guard lock(mutex_);
  point_at(operands);
  require(api_.multiply(handle_, description_.get(), &one, operands.w, w_.get(), operands.a, a_.get(), &zero,
                        operands.d, d_.get(), operands.d, d_.get(), &algorithm.algorithm, operands.workspace,
                        algorithm.workspace_bytes, stream));
}

std::shared_ptr<void> Matmul::layout(DType dtype, std::int64_t rows, std::int64_t columns,
                                     std::int64_t stride) const {
  const int wide = dtype == DType::fp16 ? kHalf : kBfloat;
  return make_object(api_.create_layout, api_.destroy_layout, dtype == DType::fp8 ? kE4m3 : wide, rows,
                     columns, stride);
}

void Matmul::point_at(const Operands& operands) {
  if (bias_) set(kAttributeBias, operands.bias);
  if (!scaled_) return;
  set(kAttributeScaleA, operands.w_scale);
  set(kAttributeScaleB, operands.a_scale);
}

std::unique_ptr<Plan> make_plan(std::shared_ptr<Matmul> matmul, const Heuristic& algorithm) {
  return std::make_unique<AlgorithmPlan>(std::move(matmul), algorithm);
}

}  // namespace tilesweep::cublaslt
