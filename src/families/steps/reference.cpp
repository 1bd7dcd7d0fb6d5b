#include "families/reference.h"

#include "families/code_hash.h"
#include "families/steps/operation.h"
#include "families/steps/reference_jobs.h"

namespace tilesweep::steps {
namespace {

static_assert(harness::kScaleWidth == kBlockWidth);

HarnessJob own_job(std::string_view name) { return {name, family_source("steps/reference_jobs.h")}; }

// Replaces `values` with what QUANT_ROWWISE's reference makes of them.
void quantize_values(TestDataBuilder& builder, const Call& call, Scaling scaling, float* values) {
  harness::FindPeaks peaks{matrix_at(Extent::dense(call.m, call.k, DType::fp32), values),
                           reinterpret_cast<u32*>(builder.zeros("peaks")), scaling == Scaling::block ? 1 : 0};
  harness::Quantize quantize{peaks, DType::fp8, values, builder.zeros("scale")};
  builder.launch({"FindPeaks"}, &peaks, builder.blocks_for(call.m * call.k));
  builder.launch({"Quantize"}, &quantize, builder.blocks_for(call.m * call.k));
}

class StepReference final : public Reference {
 public:
  explicit StepReference(Kind kind) : kind_(kind) {}

  std::vector<HarnessJob> jobs() const override {
    std::vector<HarnessJob> all{own_job("StepValues")};
    if (kind_ == Kind::rms_norm) all.push_back(own_job("AddResidual"));
    if (kind_ != Kind::static_quantization) all.insert(all.end(), {{"FindPeaks"}, {"Quantize"}});
    return all;
  }

  void make_data(TestDataBuilder& builder, const Call& call, DataSet set) const override {
    using harness::Pattern;
    const Step step = Step::read_from(kind_, call);
    // Gates and ups from -8 to 8 reach both ends of the sigmoid, and the clamps. A peak in each row shows a
    // reduction that leaves it out.
    const TestDataBuilder::Contents rows{
        pattern_for(set, step.is_gated() ? Pattern::exact_w : Pattern::peaks), 0,
        set == DataSet::exact ? 1.0 : 8.0};
    harness::StepValues job{
        .source = {builder.fill("X", rows), builder.fill("residual", rows), builder.zeros("new_residual"),
                   builder.zeros("squares")},
        .weight = builder.fill("weight", {set == DataSet::exact ? Pattern::scales : Pattern::centred}),
        .epsilon = Operands{}.epsilon,
        .activation = step.activation,
        .interleaved = step.interleaved ? 1 : 0,
        .quantized = step.is_quantized() ? 1 : 0,
        // It is small enough for some values to saturate.
        .given_scale = static_cast<float*>(builder.fill("given_scale", {Pattern::scales, 0, 1.0 / 64}).data),
        .width = call.k,
        .values = builder.zeros("Y")};
    if (step.is_norm()) builder.launch(own_job("AddResidual"), &job.source, builder.blocks_for(4 * call.m));
    builder.launch(own_job("StepValues"), &job, builder.blocks_for(call.m * call.k));
    if (step.scales_in_row(call.k) > 0) quantize_values(builder, call, step.scaling, job.values);
  }

  // That of the 16-bit values: their roundings, and a little for the arithmetic in FP32.
  Tolerance tolerance(const Call& call, DataSet /*set*/) const override {
    if (kind_ == Kind::static_quantization) return {};
    const Step step = Step::read_from(kind_, call);
    const int roundings = 1 + (step.is_norm() && !step.fp32_weight ? 1 : 0) + (step.is_quantized() ? 1 : 0);
    return {roundings * unit_roundoff(call.dtype) + 0x1p-14, kSubnormalStep};
  }

  Tolerance tolerance_of(std::string_view output, const Call& call, DataSet set) const override {
    if (output == "new_residual" || kind_ == Kind::static_quantization) return {};
    // A value that is off in its last place may round to the next FP8 number.
    if (output == "Y" && Step::read_from(kind_, call).is_quantized()) return {0x1p-3, 0x1p-9};
    return tolerance(call, set);
  }

  bool smaller_m_is_prefix() const override { return true; }

 private:
  Kind kind_;
};

}  // namespace

std::shared_ptr<const Reference> make_reference(Kind kind) { return std::make_shared<StepReference>(kind); }

}  // namespace tilesweep::steps
