#include "configs/nearest/launch_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

namespace tilesweep {
namespace {

using NameSet = std::set<std::string_view>;

constexpr const char* kTileK = "BLOCK_SIZE_K";

bool is_for_another_kernel(const NearestName& name) {
  return name.is_moe() ? !name.backend.empty() || name.dtype == "nvfp4_emulation" : name.block_k == 0;
}

NameSet required_parameters(const NearestName& name, const nlohmann::json& config) {
  if (name.library == Library::vllm && name.is_moe()) {
    // These two are completed at launch.
    if (name.down) return {};
    if (name.dtype.starts_with("int") && name.dtype.ends_with("a16") && name.block_k != 0)
      return {"BLOCK_SIZE_M"};
    // Intel's GPUs run the batched kernel, which has no groups.
    if (config.contains("grf_mode")) return {"BLOCK_SIZE_M", "BLOCK_SIZE_N", kTileK};
  }
  return {"BLOCK_SIZE_M", "BLOCK_SIZE_N", kTileK, "GROUP_SIZE_M"};
}

// A config is passed as keyword arguments, and Triton refuses any that neither the kernel nor its back end
// has.
bool is_taken(const NearestName& name, std::string_view parameter) {
  static const NameSet everywhere{"BLOCK_SIZE_M", "BLOCK_SIZE_N", kTileK,     "GROUP_SIZE_M",
                                  "num_warps",    "num_stages",   "num_ctas", "enable_fp_fusion"};
  static const NameSet amd{"waves_per_eu", "matrix_instr_nonkdim", "kpack", "schedule_hint"};
  static const NameSet nvidia{"maxnreg", "launch_pdl", "ptx_options"};
  const bool on_nvidia = name.device.starts_with("NVIDIA") || name.device.starts_with("Tesla");
  const bool on_amd = name.device.starts_with("AMD") || name.device.starts_with("Radeon");
  const bool sglang_gemm = name.library == Library::sglang && !name.is_moe() && name.dtype == "fp8_w8a8";
  if (parameter == "SPLIT_K") return sglang_gemm || (name.library == Library::vllm && name.is_moe());
  if (parameter == "SWAP_AB") return sglang_gemm;
  if (parameter == "USE_TMA") return name.is_moe();
  if (parameter == "grf_mode") return !on_nvidia && !on_amd;
  return everywhere.contains(parameter) || (amd.contains(parameter) && !on_nvidia) ||
         (nvidia.contains(parameter) && !on_amd);
}

// What the value should be, or null if it is that.
const char* expected_instead(std::string_view parameter, const nlohmann::json& value) {
  const std::int64_t number = value.is_number_integer() ? value.get<std::int64_t>() : -1;
  if (parameter.starts_with("BLOCK_SIZE_") || parameter == "num_warps")
    return number > 0 && std::has_single_bit(static_cast<std::uint64_t>(number)) ? nullptr : "a power of two";
  if (parameter == "GROUP_SIZE_M" || parameter == "num_ctas")
    return number > 0 ? nullptr : "a whole number from 1 up";
  return parameter != "num_stages" || number >= 0 ? nullptr : "a whole number from 0 up";
}

// These kernels apply one scale to a whole tile of K. Only vLLM's fused MoE shortens the tile to fit.
bool spans_scale_blocks(const NearestName& name, std::int64_t tile_k) {
  if (name.block_k == 0 || !name.dtype.ends_with("w8a8")) return false;
  if (name.is_moe() ? name.library == Library::vllm : name.k <= name.block_k) return false;
  return tile_k > name.block_k;
}

}  // namespace

std::vector<Finding> launch_faults(const NearestTable& table, const NearestTable::Entry& entry) {
  const NearestName& name = table.name();
  const nlohmann::json& config = table.config(entry);
  if (is_for_another_kernel(name)) return {};
  if (!config.is_object()) {
    return {table.error("schema", entry.key, fmt::format("the config is a JSON {}", config.type_name()),
                        "make it an object of parameters")};
  }
  std::vector<Finding> faults;
  const auto add = [&](const char* rule, const std::string& parameter, std::string message,
                       std::string remedy) {
    faults.push_back(table.error(rule, entry.key, std::move(message), std::move(remedy), parameter));
  };
  for (const std::string_view parameter : required_parameters(name, config)) {
    if (!config.contains(parameter))
      add("illegal-config", {}, fmt::format("it lacks {}, so the launch fails", parameter), "add it");
  }
  for (const auto& item : config.items()) {
    const std::string& parameter = item.key();
    if (!is_taken(name, parameter)) {
      add("illegal-config", parameter,
          fmt::format("{}'s kernel takes no {} on this device, so the launch fails",
                      library_title(name.library), parameter),
          "remove it, or correct its spelling");
    } else if (const char* expected = expected_instead(parameter, item.value())) {
      add("illegal-config", parameter, fmt::format("{} is {:.40}", parameter, item.value().dump()),
          fmt::format("make it {}", expected));
    } else if (parameter == kTileK && spans_scale_blocks(name, item.value().get<std::int64_t>())) {
      add("tile-exceeds-scale-block", parameter,
          fmt::format("{} is {}, but the scales change every {} and the kernel reads one for each tile, so "
                      "its results are wrong at {}",
                      kTileK, item.value().dump(), name.block_k, entry.range.text()),
          fmt::format("make it at most {}", name.block_k));
    }
  }
  return faults;
}

}  // namespace tilesweep
