#include "families/code_hash.h"
#include "families/reference.h"
#include "families/silu_mul/reference.h"
#include "families/silu_mul/silu_mul.h"

namespace tilesweep::silu_mul {
namespace {

HarnessJob reference_job() { return {"GatedActivation", family_source("silu_mul/reference.h")}; }

class SiluMulReference final : public Reference {
 public:
  std::vector<HarnessJob> jobs() const override { return {reference_job()}; }

  void make_data(TestDataBuilder& builder, const Call& call, DataSet set) const override {
    // Gates from -8 to 8 reach both ends of the sigmoid.
    const double gain = set == DataSet::exact ? 1 : 8;
    const harness::Matrix x = builder.fill("X", {pattern_for(set, harness::Pattern::exact_w), 0, gain});
    harness::GatedActivation job{x, is_interleaved(call) ? 2 : 1, is_interleaved(call) ? 1 : call.k,
                                 builder.zeros("D")};
    builder.launch(reference_job(), &job, builder.blocks_for(call.m * call.k));
  }

  // One rounding to the output's type, and a few FP32 steps of error in the exponential.
  Tolerance tolerance(const Call& call, DataSet /*set*/) const override {
    return {unit_roundoff(call.dtype) + 0x1p-17, kSubnormalStep};
  }

  bool smaller_m_is_prefix() const override { return true; }
};

class SiluMul final : public Operation {
 public:
  SiluMul()
      : Operation({.summary = "silu(gate) * up, from M x 2K to M x K",
                   .fields = KeyFields({{kFieldK},
                                        KeyField::dtype({DType::bf16, DType::fp16}),
                                        KeyField::option("layout", {"halves", "interleaved"})})}) {}

  std::vector<Operand> operands(const Call& call) const override {
    using enum Operand::Role;
    const Extent x{call.m, 2 * call.k, call.lda, call.dtype, call.inputs_aligned};
    const Extent d{call.m, call.k, call.ldd, call.dtype, call.output_aligned};
    return {{"X", activation, bind_to<&Operands::a>, x, true}, {"D", output, bind_to<&Operands::d>, d}};
  }

  const Reference& reference() const override { return reference_; }

  // The MLP of Llama 3.1 8B, and an expert of Qwen3-30B-A3B.
  std::vector<Shape> suite() const override {
    return {{1, 0, 14336}, {64, 0, 14336}, {4096, 0, 14336}, {8, 0, 768}, {32768, 0, 768}};
  }

 private:
  void set_dense_strides(Call& call) const override {
    call.lda = 2 * call.k;
    call.ldd = call.k;
  }

  SiluMulReference reference_;
};

}  // namespace

const Family& family() {
  static const Family made{"SILU_MUL", std::make_shared<SiluMul>(), {make_kernel()}};
  return made;
}

}  // namespace tilesweep::silu_mul
