// The part of `lookup` that answers as vLLM's or SGLang's loader would.
#pragma once

#include "cli/lookup_library.h"

namespace tilesweep::cli {

// For a vllm: or sglang: family, or for --configs that names one of their files.
void print_nearest_choice(const LookupOptions& options);

}  // namespace tilesweep::cli
