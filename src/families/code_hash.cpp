#include "families/code_hash.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "device/kernel_source.h"
#include "support/embedded.h"

namespace tilesweep {

std::span<const EmbeddedFile> host_sources();

namespace {

bool decides_program_or_launch(std::string_view file) {
  constexpr std::array kOthers{"cost", "space", "operation", "reference", "c_interface"};
  return std::ranges::none_of(kOthers, [&](const char* start) { return file.starts_with(start); });
}

}  // namespace

std::string code_hash(std::string_view folder, std::string_view device_source,
                      std::initializer_list<std::string_view> shared) {
  const std::string own = fmt::format("families/{}/", folder);
  std::string code = std::string(device_source) + kernel_source("common/dtype.h");
  for (const std::string_view name : shared) code += family_source(name);
  for (const auto& [name, text] : host_sources()) {
    const bool decides = name.starts_with(own) ? decides_program_or_launch(name.substr(own.size()))
                                               : !name.starts_with("families/");
    if (decides) code += text;
  }
  return source_hash(code).substr(0, 12);
}

std::string_view family_source(std::string_view name) {
  return embedded_text(host_sources(), fmt::format("families/{}", name));
}

}  // namespace tilesweep
