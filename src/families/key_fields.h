#pragma once

#include <span>
#include <string>
#include <vector>

#include "families/call.h"
#include "problem/problem.h"

namespace tilesweep {

// The values of kFieldActivation, by Activation.
inline constexpr std::array<std::string_view, 4> kActivationNames{"none", "silu", "gelu_tanh", "swigluoai"};

// One field of an operation's key.
struct KeyField {
  std::string name;
  std::vector<std::string> choices = {};  // If empty, see `takes`.
  std::string default_value = {};         // Empty if it must be given.
  // Keys leave it out while it has its default. So a family can gain such a field and keep its stored results
  // and its files' names.
  bool optional = false;
  // What it takes if it has no `choices`. Only an operation with a call_for of its own can have words.
  enum class Takes : std::uint8_t { extents, whole_numbers, numbers_or_words } takes = Takes::extents;

  // The first type is the default.
  static KeyField dtype(const std::vector<DType>& dtypes);
  // An optional field, whose first choice is the default.
  static KeyField option(std::string name, std::vector<std::string> choices);

  // The value as keys spell it. Throws UsageError if it is not allowed.
  std::string checked(std::string_view value) const;
  // Whether a key can hold exactly this text.
  bool may_be_written(const std::string& value) const;
};

// The fields of an operation's key, and their places in a Call.
class KeyFields {
 public:
  explicit KeyFields(std::vector<KeyField> fields);

  // Null if there is no such field.
  const KeyField* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  const std::vector<DType>& dtypes() const { return dtypes_; }

  // The key with these values and the other fields' defaults. Throws UsageError for a field that is unknown,
  // repeated or missing, or for a value that is not allowed.
  ProblemKey make_key(std::span<const ProblemKey::Field> given) const;
  // The values of `--set NAME=VALUE` for this family, defaults too. Throws UsageError.
  ProblemKey read_settings(std::span<const std::string> settings, std::string_view family) const;

  // Sets the members of a Call that the key decides. Those of the fields that it lacks get their defaults.
  void write_to(const ProblemKey& key, Call& call) const;
  ProblemKey read_from(const Call& call) const;

 private:
  std::vector<KeyField> fields_;
  std::vector<DType> dtypes_;
};

}  // namespace tilesweep
