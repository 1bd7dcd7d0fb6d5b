#include "problem/miss_log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "problem/columns.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::string_view kMissLogHeader = "family,dtype,M,N,K,groups,bias";
constexpr off_t kMissLogTailBytes = 16384;

bool is_miss_log_row(std::string_view line) {
  return std::ranges::count(line, ',') == std::ranges::count(kMissLogHeader, ',') &&
         (line.ends_with(",true") || line.ends_with(",false"));
}

// Whether only our rows follow our header. A tail that is not the whole file may have lost the header.
bool ends_in_miss_log(std::string_view tail, bool whole_file) {
  const std::vector<std::string_view> lines = split_at(tail, "\r\n");
  for (std::size_t i = lines.size(); i > (whole_file ? 0 : 1); --i) {
    if (!lines[i - 1].empty() && !is_miss_log_row(lines[i - 1])) return lines[i - 1] == kMissLogHeader;
  }
  return !whole_file && lines.size() > 2;
}

}  // namespace

void append_to_miss_log(const std::string& path, const Problem& problem) {
  const auto failure = [&](std::string_view cause) {
    return Error("cannot write the miss log {}: {}", path, cause);
  };
  const int file = open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) throw failure(std::strerror(errno));
  const std::shared_ptr<void> closer(nullptr, [file](void*) { close(file); });

  struct stat status {};
  if (fstat(file, &status) != 0) throw failure(std::strerror(errno));
  std::string tail(std::min(status.st_size, kMissLogTailBytes), '\0');
  if (!tail.empty() && pread(file, tail.data(), tail.size(), status.st_size - std::ssize(tail)) < 0) {
    throw failure(std::strerror(errno));
  }
  if (tail.find('\0') != std::string::npos) throw failure("it is binary or UTF-16");

  std::string text = tail.empty() || tail.ends_with('\n') ? "" : "\n";
  if (!ends_in_miss_log(tail, status.st_size <= kMissLogTailBytes)) text.append(kMissLogHeader) += '\n';
  const TableShape shape = table_shape(problem.key);
  const ProblemVariant variant = problem_variant(problem.key);
  text += fmt::format("{},{},{},{},{},{},{}\n", family_text(problem), variant.dtype, problem.m, shape.n,
                      shape.k, variant.groups, variant.bias);
  if (write(file, text.data(), text.size()) != std::ssize(text)) throw failure(std::strerror(errno));
}

}  // namespace tilesweep
