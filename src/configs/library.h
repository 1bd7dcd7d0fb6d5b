// Whose kernels a family or a table is for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilesweep {

// A user's own kernels count as tilesweep's, since its lookup reads their tables.
enum class Library : std::uint8_t { tilesweep, aiter, vllm, sglang };

// "vllm", as in options and before a family's colon.
std::string_view library_id(Library library);
// "vLLM", as in messages.
std::string_view library_title(Library library);
std::optional<Library> find_library(std::string_view id);

// A family's name, such as "aiter:GEMM-A16W16" or "GEMM-A16W16", in its two parts.
struct FamilyName {
  Library library = Library::tilesweep;
  std::string bare;

  static FamilyName parse(std::string_view name);
};

// Whether its tables have plain values of M as keys, of which the nearest serves.
inline bool takes_nearest_m(Library library) {
  return library == Library::vllm || library == Library::sglang;
}

// The architecture as the library's file names spell it. AITER asks Triton, for which sm90 is 90.
std::string arch_in_names(Library library, std::string_view arch);

}  // namespace tilesweep
