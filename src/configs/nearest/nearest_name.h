// The names of vLLM's and SGLang's files, and which of them their loaders open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "configs/library.h"
#include "problem/key.h"

namespace tilesweep {

// The families that have such files, after "vllm:" or "sglang:".
inline constexpr std::string_view kFusedMoe = "fused_moe";
inline constexpr std::string_view kBlockFp8 = "block_fp8";

inline constexpr const char* kFieldExperts = "E";
inline constexpr const char* kFieldBlockN = "block_n";
inline constexpr const char* kFieldBlockK = "block_k";

struct NearestName {
  Library library = Library::vllm;
  std::int64_t experts = 0;  // 0 in a GEMM's name.
  std::int64_t n = 0;
  std::int64_t k = 0;  // 0 in a fused MoE's name.
  std::string device;
  std::string dtype;         // Empty for 16-bit types.
  std::int64_t block_n = 0;  // Of the weights that share a scale. Both are 0 if there are no blocks.
  std::int64_t block_k = 0;
  std::string backend;
  bool per_channel = false;
  bool down = false;  // For the second product of a fused MoE alone.

  // The file that the library asks for. `device` is the GPU's name, as the driver or a file spells it. Throws
  // UsageError if the family is neither of the two above, or the key lacks a field.
  static NearestName of(const FamilyName& family, const ProblemKey& key, std::string_view device);
  // Reads even a misspelt name, whose text() then differs. The folder says whose it is, or else the spelling.
  // Gives nothing unless the name starts with E= or N= and has a device_name.
  static std::optional<NearestName> parse(const std::filesystem::path& path);

  bool is_moe() const { return experts != 0; }
  std::string text() const;
};

// The library whose loader reads this folder, if the folder's name tells.
std::optional<Library> library_of_folder(const std::filesystem::path& folder);

// SGLang's folder for a version of Triton: "3.6.0" gives "triton_3_6_0". Throws UsageError unless the version
// is numbers and dots, since any other folder makes that loader fail.
std::string triton_folder(std::string_view version);
// The numbers in such a folder's name, or none if it has another form.
std::vector<std::int64_t> triton_version_of(std::string_view folder);

}  // namespace tilesweep
