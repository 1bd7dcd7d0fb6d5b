#include "kernels/common/element.h"

#include <cmath>
#include <limits>

#include "helpers/testing.h"

namespace tilesweep {
namespace {

constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

// Checks every finite code against the format's definition, and the rounding on both sides of every midpoint.
template <typename Element>
void check_format(int mantissa_bits, int bias, unsigned largest_code) {
  const auto defined = [&](unsigned code) {
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const unsigned mantissa = code % (1U << mantissa_bits) + (exponent > 0 ? 1U << mantissa_bits : 0);
    return std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  };
  constexpr unsigned kSignBit = 1U << (8 * sizeof(Element) - 1);
  for (unsigned code = 0; code < largest_code; ++code) {
    const auto next = static_cast<float>(defined(code + 1));
    const auto midpoint = static_cast<float>((defined(code) + next) / 2);
    const Element negative = from_float<Element>(-next);
    const bool right = negative.bits == (kSignBit | (code + 1)) && to_float(negative) == -next &&
                       to_float(from_float<Element>(next)) == next &&
                       from_float<Element>(std::nextafter(midpoint, 0.0F)).bits == code &&
                       from_float<Element>(midpoint).bits == code + code % 2 &&
                       from_float<Element>(std::nextafter(midpoint, kFloatInfinity)).bits == code + 1;
    if (!right) FAIL("code " << code);
  }
  CHECK(to_float(from_float<Element>(0)) == 0);
  CHECK(std::isnan(to_float(from_float<Element>(bits_float(0x7f800001U)))));
  CHECK(std::isnan(to_float(from_float<Element>(bits_float(0xffffffffU)))));
}

TEST_CASE("conversions round to nearest, ties to even") {
  check_format<Bf16>(7, 127, 0x7f7f);
  check_format<Fp16>(10, 15, 0x7bff);
  check_format<Fp8Ocp>(3, 7, 0x7e);
  check_format<Fp8Fnuz>(3, 8, 0x7f);
  CHECK(to_float(from_float<i8>(2.5F)) == 2);
  CHECK(to_float(from_float<i8>(-3.5F)) == -4);
}

TEST_CASE("16-bit types overflow and 8-bit types saturate") {
  CHECK(to_float(from_float<Fp16>(65519)) == 65504);
  CHECK(to_float(from_float<Fp16>(65520)) == kFloatInfinity);
  CHECK(to_float(from_float<Bf16>(-std::numeric_limits<float>::max())) == -kFloatInfinity);
  CHECK(to_float(from_float<Fp8Ocp>(470)) == Fp8Ocp::kMax);
  CHECK(to_float(from_float<Fp8Ocp>(-kFloatInfinity)) == -Fp8Ocp::kMax);
  CHECK(to_float(from_float<Fp8Fnuz>(1e30F)) == Fp8Fnuz::kMax);
  CHECK(from_float<Fp8Fnuz>(-1e-30F).bits == 0);
  CHECK(to_float(from_float<i8>(1e9F)) == 127);
  CHECK(to_float(from_float<i8>(-1e9F)) == -128);
  CHECK(to_float(from_float<i8>(std::nanf(""))) == 0);
}

}  // namespace
}  // namespace tilesweep
