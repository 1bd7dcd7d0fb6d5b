// JSON with what a plain parse loses: where each key stands, and which keys are repeated.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "configs/finding.h"

namespace tilesweep {

inline constexpr std::size_t kMaxTableBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxTableDepth = 16;
inline constexpr std::size_t kMaxTableMembers = 1024;  // In one object.
inline constexpr std::size_t kMaxTableKeyBytes = 256;

struct Document {
  // Null if the text is not JSON or is past a limit. Of a repeated key it holds the last value, as Python
  // does.
  nlohmann::json root;
  bool parsed = false;
  std::vector<Finding> faults;    // Why it was not parsed, or its repeated keys. They name no file.
  std::vector<std::string> keys;  // The top-level ones, in the order in which they first appear.
  std::map<std::pair<std::string, std::string>, int> lines;

  // The line of a top-level key, or of one of its members. Failing that, the line of what encloses it.
  int line_of(const std::string& key, const std::string& member = {}) const;
};

Document parse_document(const std::string& text);
// A file that cannot be read gives a document with that fault.
Document read_document(const std::filesystem::path& path);

}  // namespace tilesweep
