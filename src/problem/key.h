#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilesweep {

// The fields that several families share. A family may add its own.
inline constexpr const char* kFieldN = "N";
inline constexpr const char* kFieldK = "K";
inline constexpr const char* kFieldDType = "dtype";    // The type that the family leaves open.
inline constexpr const char* kFieldGroups = "groups";  // Each has its own weights and, on average, M rows.
inline constexpr const char* kFieldBias = "bias";
inline constexpr const char* kFieldGroupSize = "group_size";  // How many elements of a row share a scale.
inline constexpr const char* kWholeRow = "K";                 // As a product's group size.
inline constexpr const char* kFieldZeroPoints = "zero_points";
inline constexpr const char* kFieldActivation = "activation";
// Of an MoE layer's products: M counts tokens, and each token is a row in this many groups.
inline constexpr const char* kFieldTopK = "top_k";

// All that describes a problem besides its family and M: a few named whole numbers and words.
//
// It is kept as its canonical text, such as "N=512 K=7168 dtype=bf16 groups=8". N, K, dtype, groups and bias
// come first, in that order, and the other names follow in ASCII order. Copies share the text.
class ProblemKey {
 public:
  // The name is an identifier. The value is a whole number, or a word of letters, digits, '_' and '.'.
  struct Field {
    std::string name;
    std::string value;

    // From "NAME=VALUE". Throws UsageError if there is no '='.
    static Field parse(std::string_view text);
    std::optional<std::int64_t> integer() const;
  };

  ProblemKey() = default;
  // Throws UsageError for a bad or repeated name, a bad value, or a key too long for a file's name.
  explicit ProblemKey(std::vector<Field> fields);
  // From fields in any order, with spaces between them. Throws UsageError.
  static ProblemKey parse(std::string_view text);

  const char* text() const { return text_ ? text_.get() : ""; }
  bool empty() const { return !text_; }
  std::vector<Field> fields() const;

  // The value lasts as long as this key.
  std::optional<std::string_view> find(std::string_view name) const;
  // `otherwise` if the field is absent or a word.
  std::int64_t integer(std::string_view name, std::int64_t otherwise) const;

  // The fields of both keys. Where both have a name, the value is that of `other`.
  ProblemKey with(const ProblemKey& other) const;
  ProblemKey without(std::initializer_list<std::string_view> names) const;

  // Field by field, and numbers by their value.
  std::strong_ordering operator<=>(const ProblemKey& other) const;
  bool operator==(const ProblemKey& other) const { return std::is_eq(*this <=> other); }

 private:
  std::shared_ptr<const char[]> text_;  // Null if there are no fields.
};

}  // namespace tilesweep
