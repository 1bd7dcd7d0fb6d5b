#include "configs/document.h"

#include <algorithm>
#include <sstream>

#include "support/error.h"
#include "support/files.h"

namespace tilesweep {
namespace {

// A first pass over the text, which notes lines and repeated keys and stops at the first limit passed.
class Outliner final : public nlohmann::json::json_sax_t {
 public:
  Outliner(const std::string& text, Document& document) : text_(text), stream_(text), document_(document) {}

  bool run() { return nlohmann::json::sax_parse(stream_, this); }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return descend(); }
  bool end_object() override { return ascend(); }
  bool start_array(std::size_t /*size*/) override { return descend(); }
  bool end_array() override { return ascend(); }

  bool key(string_t& name) override {
    if (name.size() > kMaxTableKeyBytes) return refuse("a key is longer than {} bytes", kMaxTableKeyBytes);
    const int here = line();
    if (open_.size() == 1) top_key_ = name;
    if (open_.size() <= 2) document_.lines[{top_key_, open_.size() == 1 ? "" : name}] = here;
    const auto [earlier, fresh] = open_.back().try_emplace(name, here);
    if (fresh && open_.size() == 1) document_.keys.push_back(name);
    if (!fresh) {
      add_fault("duplicate-key",
                fmt::format("{} is also on line {}, and a loader sees only the last", name,
                            std::exchange(earlier->second, here)),
                "remove one of them");
    }
    if (open_.back().size() + document_.faults.size() <= kMaxTableMembers) return true;
    return refuse("an object has more than {} keys", kMaxTableMembers);
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Drops the library's error number, and its echo of the input, which may be long and not be text.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);
    reason = reason.substr(0, std::min(reason.find("; last read"), kMaxTableKeyBytes));
    add_fault("invalid-json", std::string(reason),
              "save it as plain JSON in UTF-8, with no comments or trailing commas");
    return false;
  }

 private:
  bool descend() {
    open_.emplace_back();
    return open_.size() <= kMaxTableDepth || refuse("values nest more than {} deep", kMaxTableDepth);
  }

  bool ascend() {
    open_.pop_back();
    return true;
  }

  bool refuse(fmt::format_string<std::size_t&> reason, std::size_t limit) {
    add_fault("limit", fmt::format(reason, limit), "keep only buckets and short notes in a table");
    return false;
  }

  void add_fault(const char* rule, std::string message, const char* remedy) {
    document_.faults.push_back({{}, line(), top_key_, Severity::error, rule, std::move(message), remedy});
  }

  // The line of the last character that the parser took from the stream.
  int line() {
    const std::streamoff taken = stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    for (; counted_ + 1 < taken; ++counted_) line_ += text_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  const std::string& text_;
  std::istringstream stream_;
  Document& document_;
  std::vector<std::map<std::string, int>> open_;  // The keys so far of each open value, with their lines.
  std::string top_key_;
  std::streamoff counted_ = 0;
  int line_ = 1;
};

}  // namespace

int Document::line_of(const std::string& key, const std::string& member) const {
  auto found = lines.find({key, member});
  if (found == lines.end()) found = lines.find({key, {}});
  return found == lines.end() ? 1 : found->second;
}

Document parse_document(const std::string& text) {
  Document document;
  document.parsed = Outliner(text, document).run();
  if (document.parsed) document.root = nlohmann::json::parse(text);
  return document;
}

Document read_document(const std::filesystem::path& path) {
  try {
    return parse_document(read_file(path, kMaxTableBytes));
  } catch (const UsageError& error) {
    return {.faults = {{.rule = "unreadable",
                        .message = error.what(),
                        .remedy = "make it a readable file of at most 1 MiB"}}};
  }
}

}  // namespace tilesweep
