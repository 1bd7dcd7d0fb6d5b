// The host's side of kernels/pack_4bit.cu, for the library and the reference alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "families/gemm/format.h"
#include "families/reference.h"
#include "families/request.h"
#include "kernels/packing/jobs.h"

namespace tilesweep {

// How many columns share a scale in the standard form.
std::int64_t standard_group(const GemmFormat& format, const Call& call);
// Says so if K is not a whole number of groups.
std::optional<std::string> why_groups_do_not_fit(const GemmFormat& format, const Call& call);

// The sizes of a call's weights, with no addresses.
four_bit::Weights weights_of(const GemmFormat& format, const Call& call);

enum class Packing : bool { pack, unpack };

// A kernel that takes a four_bit::Panels.
struct PackingStep {
  HarnessJob job;
  std::int64_t cells_per_panel = 0;
};

// In the order in which they run.
std::vector<PackingStep> packing_steps(const four_bit::Weights& weights, Packing direction);

struct PackRequest {
  Backend backend = Backend::cuda;
  four_bit::Weights weights;
};

// Throws UsageError that names the field at fault.
PackRequest read_request(const tilesweep_pack_args* args, Pointers pointers);

}  // namespace tilesweep
