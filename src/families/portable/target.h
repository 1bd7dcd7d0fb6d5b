// The GPUs that the portable GEMM runs on.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/portable/layout.h"

namespace tilesweep::portable {

struct Target {
  MmaUnit unit;
  int shared_limit;   // For one CTA. An SM has about as much.
  int sm_registers;   // Of 32 bits.
  int multiply_rate;  // 16-bit multiply-adds for each SM and clock.
  int fp8_rate;       // 0 if it has no FP8.
  bool clusters = false;
  bool launch_control = false;

  // Empty for an architecture without the matrix instructions.
  static std::optional<Target> find(std::string_view arch);
  // Throws UsageError instead.
  static Target of(std::string_view arch);
};

}  // namespace tilesweep::portable
