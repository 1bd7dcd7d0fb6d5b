// The element types, for the host and the device. Each entry is the name, the bits and the type in element.h.
//
// tilesweep.h gives C programs the same numbers, so a new type goes at the end of TS_DTYPES.
#pragma once

#define TS_FLOAT_DTYPES(ENTRY) \
  ENTRY(bf16, 16, Bf16)        \
  ENTRY(fp16, 16, Fp16)        \
  ENTRY(fp32, 32, float)       \
  ENTRY(fp8, 8, Fp8)

#define TS_DTYPES(ENTRY) TS_FLOAT_DTYPES(ENTRY) ENTRY(int8, 8, i8)

namespace tilesweep {

#define TS_ENUMERATOR(name, bits, Element) name,
enum class DType : unsigned char { TS_DTYPES(TS_ENUMERATOR) };
#undef TS_ENUMERATOR

}  // namespace tilesweep
