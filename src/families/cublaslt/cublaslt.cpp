// cuBLASLt is column-major, so it computes D^T = W * A^T: its first operand is our W.
#include "families/cublaslt/cublaslt.h"

#include <mutex>

#include "device/cuda/cuda.h"
#include "families/cublaslt/api.h"
#include "support/shared_library.h"

namespace tilesweep {
namespace cublaslt {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

void require(int status) {
  if (status != 0) throw DeviceError("cuBLASLt failed with status {}", status);
}

template <typename Create, typename... Arguments>
std::shared_ptr<void> make_object(Create create, int (*destroy)(void*), Arguments... arguments) {
  void* object = nullptr;
  require(create(&object, arguments...));
  return {object, destroy};
}

struct Session {
  Api api;
  std::shared_ptr<void> handle;
  Buffer workspace;
};

// One call, described to the library.
class Product {
 public:
  Product(std::shared_ptr<const Session> session, const Operation& operation, const Call& call)
      : session_(std::move(session)),
        api_(session_->api),
        scaled_(operation.scaling != Scaling::none),
        bias_(call.bias),
        description_(make_object(api_.describe, api_.destroy_description, kComputeFloat, kFloat)),
        w_(layout(input_dtype(call, operation), call.k, call.n, call.ldw)),
        a_(layout(input_dtype(call, operation), call.k, call.m, call.lda)),
        d_(layout(call.dtype, call.n, call.m, call.ldd)) {
    set(kAttributeTransposeA, kTranspose);
    if (bias_) set(kAttributeEpilogue, kEpilogueBias);
    if (operation.scaling == Scaling::block) {
      set(kAttributeScaleModeA, kScalePer128x128);
      set(kAttributeScaleModeB, kScalePer128);
    } else if (scaled_) {
      set(kAttributeScaleModeA, call.w_scale_per_row ? kScalePerRow : kScaleScalar);
      set(kAttributeScaleModeB, call.a_scale_per_row ? kScalePerRow : kScaleScalar);
    }
  }

  std::vector<Heuristic> algorithms(int count) {
    // The heuristics look at these pointers' alignment only.
    const auto* aligned = reinterpret_cast<const float*>(session_->workspace.get());
    point_at({.bias = aligned, .a_scale = aligned, .w_scale = aligned});
    const auto preference = make_object(api_.create_preference, api_.destroy_preference);
    require(api_.set_preference(preference.get(), kPreferenceWorkspace, &kWorkspaceBytes,
                                sizeof kWorkspaceBytes));
    std::vector<Heuristic> found(count);
    require(api_.heuristics(session_->handle.get(), description_.get(), w_.get(), a_.get(), d_.get(),
                            d_.get(), preference.get(), count, found.data(), &count));
    found.resize(count);
    return found;
  }

  void multiply(const Heuristic& algorithm, const Operands& operands, Stream stream) {
    const float one = 1;
    const float zero = 0;
    const std::lock_guard lock(mutex_);
    point_at(operands);
    require(api_.multiply(session_->handle.get(), description_.get(), &one, operands.w, w_.get(), operands.a,
                          a_.get(), &zero, operands.d, d_.get(), operands.d, d_.get(), &algorithm.algorithm,
                          session_->workspace.get(), kWorkspaceBytes, stream));
  }

 private:
  std::shared_ptr<void> layout(DType dtype, std::int64_t rows, std::int64_t columns,
                               std::int64_t stride) const {
    const int wide = dtype == DType::fp16 ? kHalf : kBfloat;
    return make_object(api_.create_layout, api_.destroy_layout, dtype == DType::fp8 ? kE4m3 : wide, rows,
                       columns, stride);
  }

  template <typename Value>
  void set(int attribute, const Value& value) {
    require(api_.set_attribute(description_.get(), attribute, &value, sizeof(Value)));
  }

  void point_at(const Operands& operands) {
    if (bias_) set(kAttributeBias, operands.bias);
    if (!scaled_) return;
    set(kAttributeScaleA, operands.w_scale);
    set(kAttributeScaleB, operands.a_scale);
  }

  std::shared_ptr<const Session> session_;
  const Api& api_;
  bool scaled_;
  bool bias_;
  std::shared_ptr<void> description_;
  std::shared_ptr<void> w_;
  std::shared_ptr<void> a_;
  std::shared_ptr<void> d_;
  std::mutex mutex_;
};

class AlgorithmPlan final : public Plan {
 public:
  AlgorithmPlan(std::shared_ptr<Product> product, const Heuristic& algorithm)
      : product_(std::move(product)), algorithm_(algorithm) {}

  void launch(const Operands& operands, Stream stream) const override {
    product_->multiply(algorithm_, operands, stream);
  }

 private:
  std::shared_ptr<Product> product_;
  Heuristic algorithm_;
};

class CublasLt final : public VendorLibrary {
 public:
  explicit CublasLt(Device& device) {
    const SharedLibrary library("cuBLASLt", cuda_library_candidates("cublasLt"));
    Api& api = session_->api;
#define TILESWEEP_BIND(member, symbol, parameters) library.bind(api.member, #symbol);
    TILESWEEP_CUBLASLT_FUNCTIONS(TILESWEEP_BIND)
#undef TILESWEEP_BIND
    session_->handle = make_object(api.create, api.destroy);
    session_->workspace = device.allocate(kWorkspaceBytes);
  }

  std::string name() const override { return "cuBLASLt"; }

  std::vector<std::unique_ptr<Plan>> plans(const Operation& operation, const Call& call, int count) override {
    std::vector<std::unique_ptr<Plan>> found;
    if (operation.quantize || operation.grouped || dtype_bytes(call.dtype) != 2) return found;
    if (!call.inputs_aligned || !call.output_aligned) return found;
    try {
      const auto product = std::make_shared<Product>(session_, operation, call);
      for (const Heuristic& algorithm : product->algorithms(count)) {
        found.push_back(std::make_unique<AlgorithmPlan>(product, algorithm));
      }
    } catch (const DeviceError&) {
      found.clear();  // This release has no such shape or scale mode.
    }
    return found;
  }

 private:
  std::shared_ptr<Session> session_ = std::make_shared<Session>();
};

}  // namespace
}  // namespace cublaslt

std::unique_ptr<VendorLibrary> open_cublaslt(Device& device) {
  try {
    return std::make_unique<cublaslt::CublasLt>(device);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace tilesweep
