#pragma once

#include "families/gemm/format.h"
#include "families/reference.h"

namespace tilesweep {

class GemmReference final : public Reference {
 public:
  explicit GemmReference(const GemmFormat& format) : format_(format) {}

  std::vector<HarnessJob> jobs() const override;
  void make_data(TestDataBuilder& builder, const Call& call, DataSet set) const override;
  Tolerance tolerance(const Call& call, DataSet set) const override;

  bool smaller_m_is_prefix() const override { return !format_.grouped; }
  // cuBLASLt reads block scales in another order, so it is verified with scales that are all equal.
  bool has_vendor_data() const override { return format_.block_scaled(); }
  Call narrowed(const Call& call) const override;

 private:
  GemmFormat format_;
};

}  // namespace tilesweep
