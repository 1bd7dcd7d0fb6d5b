// This is compiled after the kernel's source.
#pragma once

inline float emulator::decode(Type type, const void* registers, int element) {
  using namespace tilesweep;
  const auto* bytes = static_cast<const u8*>(registers);
  if (type == Type::fp8) return to_float(Fp8{bytes[element]});
  const auto bits = static_cast<u16>(bytes[2 * element] | bytes[2 * element + 1] << 8);
  return type == Type::fp16 ? to_float(Fp16{bits}) : to_float(Bf16{bits});
}

// Runs one lane, given the machine and the kernel's argument.
extern "C" void emulated_lane(void** arguments) {
  emulator::machine = static_cast<emulator::Machine*>(arguments[0]);
  tilesweep::portable::tilesweep_gemm_portable(*static_cast<tilesweep::portable::Arguments*>(arguments[1]));
}
