#include "configs/validate/nearest_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "configs/nearest/launch_rules.h"
#include "problem/text.h"

namespace tilesweep {
namespace {

// What a loader may put after "dtype=" in such a name. Empty if we do not know.
std::vector<std::string> dtypes_asked_for(const NearestName& name) {
  if (name.library == Library::sglang) {
    if (name.is_moe()) return {"fp8_w8a8", "int8_w8a8", "int8_w8a16", "int4_w4a16", "float32"};
    if (name.block_k != 0) return {"fp8_w8a8", "int8_w8a8"};
    return {};
  }
  if (!name.is_moe()) return {"fp8_w8a8"};
  if (name.backend == "flydsl") return {"int4_w4a16"};
  return {"fp8_w8a8", "fp8_w8a16", "int8_w8a16", "int4_w4a16", "nvfp4_emulation", "float32"};
}

// Whether the folder has files that only vLLM would spell so, or that both libraries would.
bool has_vllm_files(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::optional<NearestName> name = NearestName::parse(entry->path());
    if (name && name->library == Library::vllm) return true;
  }
  return false;
}

std::optional<Finding> why_unopened(const NearestTable& table, const std::filesystem::path& path) {
  const NearestName& name = table.name();
  const std::string_view library = library_title(name.library);
  const auto unopened = [&](std::string message, std::string remedy) {
    return table.error("unopened-file", {}, std::move(message), std::move(remedy));
  };
  const std::vector<std::string> dtypes = dtypes_asked_for(name);
  const bool may_lack_dtype = name.is_moe() && name.backend.empty();
  if (!dtypes.empty() && std::ranges::count(dtypes, name.dtype) == 0 &&
      !(name.dtype.empty() && may_lack_dtype)) {
    return unopened(fmt::format("{} never asks for such a file with dtype={}", library, name.dtype),
                    fmt::format("it asks for {}{}", alternatives(dtypes),
                                may_lack_dtype ? ", and otherwise for a name with no dtype" : ""));
  }
  if (name.n == 0 || (name.experts == 0) == (name.k == 0))
    return unopened("no loader opens a file of this name", "start it with E=e,N=n, or with N=n,K=k,");
  if (name.library == Library::vllm) {
    if (!name.is_moe() && name.block_k == 0)
      return unopened("vLLM asks for a GEMM's file only with a block_shape", "add it to the name");
    if (!name.backend.empty() && name.backend != "flydsl")
      return unopened("vLLM never asks for backend=" + name.backend, "remove it from the name");
    if (name.down && (name.dtype != "fp8_w8a8" || name.block_n != 128 || name.block_k != 128))
      return unopened("vLLM asks for a _down file only for FP8 in blocks of 128 by 128", "remove the file");
  }
  if (path.filename() != name.text())
    return unopened(fmt::format("{} spells this name otherwise", library), "rename it to " + name.text());

  const std::filesystem::path folder = path.parent_path();
  const bool versioned = !triton_version_of(folder.filename().string()).empty();
  if (name.library != Library::sglang || name.is_moe() == versioned) return std::nullopt;
  if (versioned)
    return unopened("SGLang reads only fused MoE files from this folder", "move it to the GEMMs' configs/");
  Finding finding = unopened("only SGLang asks for this name, and not in this folder",
                             "move it to a folder such as configs/triton_3_6_0, or spell it as vLLM does");
  // A file away from any tree may be a draft, which has yet to get its place.
  if (!library_of_folder(folder) && !has_vllm_files(folder)) finding.severity = Severity::warning;
  return finding;
}

}  // namespace

void check_nearest_table(const NearestTable& table, const std::filesystem::path& path,
                         std::vector<Finding>& findings) {
  if (std::optional<Finding> finding = why_unopened(table, path)) findings.push_back(std::move(*finding));
  findings.insert(findings.end(), table.faults().begin(), table.faults().end());
  if (table.entries().empty() && table.faults().empty()) {
    findings.push_back(table.error("empty-table", {}, "it has no configs, so the library uses its default",
                                   "fill it in, or remove it"));
    findings.back().severity = Severity::warning;
  }
  for (const NearestTable::Entry& entry : table.entries())
    std::ranges::move(launch_faults(table, entry), std::back_inserter(findings));
}

}  // namespace tilesweep
