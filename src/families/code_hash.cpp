#include "families/code_hash.h"

#include <fmt/format.h>

#include <algorithm>

#include "device/kernel_source.h"
#include "support/embedded.h"

namespace tilesweep {

std::span<const EmbeddedFile> host_sources();

namespace {

bool is_in_a_family_folder(std::string_view name) {
  return name.starts_with("families/") && std::ranges::count(name, '/') > 1;
}

}  // namespace

std::string code_hash(std::string_view folder, std::string_view device_source) {
  const std::string own = fmt::format("families/{}/", folder);
  std::string code(device_source);
  for (const auto& [name, text] : host_sources()) {
    const bool decides = name.starts_with(own)
                             ? !name.starts_with(own + "cost") && !name.starts_with(own + "space")
                             : !is_in_a_family_folder(name);
    if (decides) code += text;
  }
  return source_hash(code).substr(0, 12);
}

}  // namespace tilesweep
