#include "configs/nearest/nearest_name.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// 0 unless the text is a whole number from 1 up.
std::int64_t positive_number(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::max<std::int64_t>(value, 0) : 0;
}

// SGLang replaces each space. vLLM replaces each run of blanks and slashes, and gives some GPUs one name.
std::string device_in_name(const NearestName& name) {
  std::string text = name.device;
  if (name.library == Library::sglang) {
    std::ranges::replace(text, ' ', '_');
    return text;
  }
  const auto is_gap = [](unsigned char c) { return std::isspace(c) != 0 || c == '/'; };
  const auto repeats = std::ranges::unique(text, [&](char a, char b) { return is_gap(a) && is_gap(b); });
  text.erase(repeats.begin(), repeats.end());
  std::ranges::replace_if(text, is_gap, '_');
  if (text == "AMD_Instinct_MI300X_VF" || text == "AMD_Instinct_MI325X_VF") text.resize(text.size() - 3);
  const bool is_h200 = std::ranges::count(split_at(text, "_"), "H200") > 0;
  return is_h200 && name.is_moe() && name.backend.empty() ? "NVIDIA_H200" : text;
}

// Removes `label` and what follows it up to one of `ends`, and returns the latter.
std::string take_labelled(std::string& text, std::string_view label, const char* ends = ",") {
  const std::size_t start = text.find(label);
  if (start == std::string::npos) return {};
  const std::size_t end = std::min(text.find_first_of(ends, start + label.size()), text.size());
  std::string value = text.substr(start + label.size(), end - start - label.size());
  text.erase(start, end - start);
  return value;
}

std::int64_t required_field(const FamilyName& family, const ProblemKey& key, const char* field) {
  const std::int64_t value = key.integer(field, 0);
  if (value > 0) return value;
  throw UsageError("{}:{} needs {}, a whole number from 1 up", library_id(family.library), family.bare,
                   field);
}

}  // namespace

NearestName NearestName::of(const FamilyName& family, const ProblemKey& key, std::string_view device) {
  if (family.bare != kFusedMoe && family.bare != kBlockFp8) {
    throw UsageError("{} has no files for {}, only for {} and {}", library_title(family.library),
                     excerpt(family.bare), kFusedMoe, kBlockFp8);
  }
  const bool moe = family.bare == kFusedMoe;
  const std::int64_t usual_block = moe ? 0 : 128;
  NearestName name{.library = family.library,
                   .experts = moe ? required_field(family, key, kFieldExperts) : 0,
                   .n = required_field(family, key, kFieldN),
                   .k = moe ? 0 : required_field(family, key, kFieldK),
                   .device = std::string(device),
                   .dtype = std::string(key.find("quant").value_or(moe ? "none" : "fp8_w8a8")),
                   .block_n = key.integer(kFieldBlockN, usual_block),
                   .block_k = key.integer(kFieldBlockK, usual_block),
                   .per_channel = key.find("per_channel_quant") == "true",
                   .down = key.find("down") == "true"};
  if (name.dtype == "none") name.dtype = key.find(kFieldDType) == "fp32" ? "float32" : "";
  if (name.block_n == 0 || name.block_k == 0) name.block_n = name.block_k = 0;
  if (name.text().find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    throw UsageError("the device's name {} cannot be part of a file's name", excerpt(device));
  return name;
}

std::optional<NearestName> NearestName::parse(const std::filesystem::path& path) {
  const std::string file = path.filename();
  if (!(file.starts_with("E=") || file.starts_with("N=")) || file.find("device_name=") == std::string::npos)
    return std::nullopt;
  std::string rest = ',' + path.stem().string();
  NearestName name;
  name.down = rest.ends_with("_down");
  if (name.down) rest.resize(rest.rfind('_'));
  const std::string block = take_labelled(rest, "block_shape=[", "]");
  if (const auto sides = split_at(block, ","); sides.size() == 2) {
    name.block_n = positive_number(trim_blanks(sides[0]));
    name.block_k = positive_number(trim_blanks(sides[1]));
  }
  name.experts = positive_number(take_labelled(rest, ",E="));
  name.n = positive_number(take_labelled(rest, ",N="));
  name.k = positive_number(take_labelled(rest, ",K="));
  name.device = take_labelled(rest, "device_name=");
  name.dtype = take_labelled(rest, "dtype=");
  name.backend = take_labelled(rest, "backend=");
  name.per_channel = lower_case(take_labelled(rest, "per_channel_quant=")) == "true";
  const bool sglang_spelling = block.find(' ') != std::string::npos || name.per_channel ||
                               (block.empty() && (name.down || !name.is_moe()));
  name.library =
      library_of_folder(path.parent_path()).value_or(sglang_spelling ? Library::sglang : Library::vllm);
  return name;
}

std::string NearestName::text() const {
  const bool sglang = library == Library::sglang;
  std::string file = is_moe() ? fmt::format("E={},N={}", experts, n) : fmt::format("N={},K={}", n, k);
  file += ",device_name=" + device_in_name(*this);
  if (!dtype.empty()) file += ",dtype=" + dtype;
  if (block_n != 0 && block_k != 0)
    file += fmt::format(",block_shape=[{},{}{}]", block_n, sglang ? " " : "", block_k);
  if (!backend.empty() && !sglang) file += ",backend=" + backend;
  if (per_channel && sglang && is_moe()) file += ",per_channel_quant=True";
  return file + (down && is_moe() ? "_down.json" : ".json");
}

std::optional<Library> library_of_folder(const std::filesystem::path& folder) {
  const std::string path = folder.generic_string();
  const auto ends_with = [&](const char* end) { return path.ends_with(end); };
  if (std::ranges::any_of(std::array{"/fused_moe/configs", "/quantization/utils/configs"}, ends_with))
    return Library::vllm;
  const std::array sglang{"/triton_utils/configs", "/fused_moe_triton/configs", "/ops/gemm/configs",
                          "/quantization/configs"};
  const std::string last = folder.filename();
  const bool versioned = !triton_version_of(last).empty() ||
                         (last.starts_with("triton_") && folder.parent_path().filename() == "configs");
  return versioned || std::ranges::any_of(sglang, ends_with) ? std::optional(Library::sglang) : std::nullopt;
}

std::string triton_folder(std::string_view version) {
  std::string folder = fmt::format("triton_{}", version);
  std::ranges::replace(folder, '.', '_');
  if (triton_version_of(folder).empty())
    throw UsageError("a version of Triton is numbers and dots, such as 3.6.0, not {}", excerpt(version));
  return folder;
}

std::vector<std::int64_t> triton_version_of(std::string_view folder) {
  constexpr std::string_view kPrefix = "triton_";
  if (!folder.starts_with(kPrefix)) return {};
  std::vector<std::int64_t> numbers;
  for (const std::string_view part : split_at(folder.substr(kPrefix.size()), "_")) {
    numbers.push_back(positive_number(part));
    if (numbers.back() == 0 && part != "0") return {};
  }
  return numbers;
}

}  // namespace tilesweep
