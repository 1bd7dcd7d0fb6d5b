#pragma once

#include <string>
#include <vector>

#include "configs/buckets.h"
#include "configs/document.h"
#include "configs/nearest/nearest_name.h"

namespace tilesweep {

// The one key besides values of M that vLLM's fused MoE loader allows.
inline constexpr const char* kTritonVersionKey = "triton_version";

// One of vLLM's or SGLang's files, read as its loader reads it.
class NearestTable {
 public:
  struct Entry {
    std::int64_t m = 0;
    std::string key;  // As the file spells it.
    Bucket range;  // The M that it is nearest to. Of two keys equally near, the earlier in the file serves.
  };

  // `file` names it in findings. Nothing in `document` makes this throw: see faults().
  NearestTable(std::string file, NearestName name, Document document);

  const std::string& file() const { return file_; }
  const NearestName& name() const { return name_; }
  const Document& document() const { return document_; }
  // In ascending order of M.
  const std::vector<Entry>& entries() const { return entries_; }
  const nlohmann::json& config(const Entry& entry) const { return document_.root.at(entry.key); }
  // Null if there are no entries.
  const Entry* serving(std::int64_t m) const;

  // What makes the loader fail, and keys that are given twice.
  const std::vector<Finding>& faults() const { return faults_; }
  // An error at a top-level key, or at one parameter of it.
  Finding error(std::string_view rule, const std::string& key, std::string message, std::string remedy,
                const std::string& parameter = {}) const;

 private:
  void read_key(const std::string& key);

  std::string file_;
  NearestName name_;
  Document document_;
  std::vector<Entry> entries_;
  std::vector<Finding> faults_;
};

// The M that each of these keys serves. They are distinct and in the order of the file, and so is the result.
std::vector<Bucket> nearest_ranges(const std::vector<std::int64_t>& keys);

}  // namespace tilesweep
