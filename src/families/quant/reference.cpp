#include "families/reference.h"

#include "families/quant/operation.h"

namespace tilesweep::quant {
namespace {

static_assert(harness::kScaleWidth == kGroupSize);

constexpr HarnessJob kFindPeaksJob{"FindPeaks"};
constexpr HarnessJob kQuantizeJob{"Quantize"};

class QuantReference final : public Reference {
 public:
  std::vector<HarnessJob> jobs() const override { return {kFindPeaksJob, kQuantizeJob}; }

  void make_data(TestDataBuilder& builder, const Call& call, DataSet set) const override {
    using harness::Pattern;
    const harness::Matrix x = builder.fill("X", {pattern_for(set, Pattern::peaks)});
    float* const values = builder.zeros("D");
    float* const scales = builder.zeros("scale");
    harness::FindPeaks peaks{x, reinterpret_cast<u32*>(builder.zeros("peaks")), call.group_size != 0 ? 1 : 0};
    harness::Quantize quantize{peaks, call.quantized, values, scales};
    const std::int64_t blocks = builder.blocks_for(call.m * call.k);
    builder.launch(kFindPeaksJob, &peaks, blocks);
    builder.launch(kQuantizeJob, &quantize, blocks);
  }

  // The definition fixes every bit.
  Tolerance tolerance(const Call& /*call*/, DataSet /*set*/) const override { return {}; }
};

}  // namespace

const Reference& Quantization::reference() const {
  static const QuantReference reference;
  return reference;
}

}  // namespace tilesweep::quant
