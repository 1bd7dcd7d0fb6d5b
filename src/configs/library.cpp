#include "configs/library.h"

#include <array>

namespace tilesweep {
namespace {

constexpr std::array<std::string_view, 4> kLibraryIds{"tilesweep", "aiter", "vllm", "sglang"};
constexpr std::array<std::string_view, 4> kLibraryTitles{"tilesweep", "AITER", "vLLM", "SGLang"};

}  // namespace

std::string_view library_id(Library library) { return kLibraryIds.at(static_cast<std::size_t>(library)); }

std::string_view library_title(Library library) {
  return kLibraryTitles.at(static_cast<std::size_t>(library));
}

std::optional<Library> find_library(std::string_view id) {
  for (std::size_t i = 0; i < kLibraryIds.size(); ++i) {
    if (kLibraryIds[i] == id) return static_cast<Library>(i);
  }
  return std::nullopt;
}

FamilyName FamilyName::parse(std::string_view name) {
  const std::size_t colon = name.find(':');
  const auto library = colon == std::string_view::npos ? std::nullopt : find_library(name.substr(0, colon));
  if (!library) return {Library::tilesweep, std::string(name)};
  return {*library, std::string(name.substr(colon + 1))};
}

std::string arch_in_names(Library library, std::string_view arch) {
  return std::string(library == Library::aiter && arch.starts_with("sm") ? arch.substr(2) : arch);
}

}  // namespace tilesweep
