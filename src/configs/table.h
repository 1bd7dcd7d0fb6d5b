#pragma once

#include <string>
#include <vector>

#include "configs/buckets.h"
#include "configs/document.h"
#include "configs/meta.h"
#include "configs/names.h"

namespace tilesweep {

// One file, read as a loader reads it.
class Table {
 public:
  // `file` names it in findings. Nothing in `document` makes this throw: see faults().
  Table(std::string file, Document document, Bounds family_bounds);

  const std::string& file() const { return file_; }
  const TableMeta& meta() const { return meta_; }
  const Bounds& bounds() const { return bounds_; }
  // The well-spelt keys that hold an object, dead ones too, in the order in which a loader tries them.
  const std::vector<Key>& keys() const { return keys_; }
  const std::vector<Span>& spans() const { return spans_; }
  const nlohmann::json& config(const Key& key) const { return document_.root.at(key.text()); }
  const Document& document() const { return document_; }

  // Whether it is a JSON object whose bounds are known. If not, it has a fault and no keys.
  bool readable() const { return !spans_.empty(); }
  // What makes a loader refuse it: bad JSON, a bad `_meta`, and duplicate, misspelt and dead keys.
  const std::vector<Finding>& faults() const { return faults_; }
  // Whether it has our `_meta` and that names no other library, or a config that names its kernel as ours do.
  bool written_by_tilesweep() const;

  // A finding at a top-level key, or at one parameter of it.
  Finding finding(Severity severity, std::string_view rule, const std::string& key, std::string message,
                  std::string remedy, const std::string& parameter = {}) const;
  // The error for a span that has no key.
  Finding uncovered(const Bucket& range) const;

 private:
  bool read_meta();
  void read_key(const std::string& name, const nlohmann::json& value);
  Finding dead_key(const Key& key) const;

  std::string file_;
  Document document_;
  Bounds bounds_;
  TableMeta meta_;
  std::vector<Key> keys_;
  std::vector<Span> spans_;
  std::vector<Finding> faults_;
};

// Whether the table is for tilesweep's kernels. AITER has tables for its own under the same family names.
bool is_own_table(const Table& table, const TableSet& set);

// The value of "kernel" in a config, or empty.
std::string kernel_name(const nlohmann::json& config);
// The key that `name` was probably meant to be: "m_leq_016" gives M_LEQ_16.
std::optional<Key> intended_key(const std::string& name);
// Whether it is a key of the format that came before M_LEQ: "small", "medium_M32", "large" and so on.
bool is_legacy_key(std::string_view name);

}  // namespace tilesweep
