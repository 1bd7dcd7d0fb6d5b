#include "problem/files/line_formats.h"

#include <algorithm>
#include <array>

#include "problem/files/blas_call.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// HIPBLASLT_LOG_MASK=32 and ROCBLAS_LAYER=2.
std::optional<Shape> read_bench_command(std::string_view line) {
  require_one_entry(line, "-bench ");
  if (line.ends_with('\\')) throw UsageError("the command is cut off after a backslash");
  const bool rocblas = line.find("rocblas-bench") != std::string_view::npos;
  Fields call = Fields::of_flags(line.substr(line.find(rocblas ? "rocblas-bench" : "hipblaslt-bench")));
  if (rocblas && call.get({"a_type", "r"}).empty()) call.add("precision", "f32_r");
  return blas_call_shape(call);
}

// HIPBLASLT_LOG_MASK=64 and ROCBLAS_LAYER=4.
std::optional<Shape> read_profile_entry(std::string_view line) {
  require_one_entry(line, "function:");
  if (std::ranges::count(line, '{') != std::ranges::count(line, '}'))
    throw UsageError("the entry is cut off");
  return blas_call_shape(Fields::of_pairs(line));
}

// ROCBLAS_LAYER=1 lists a call's arguments in order. After the sizes, only the types and the batch matter.
std::optional<Shape> read_rocblas_trace(std::string_view line) {
  static const Regex type_name("^[a-z]+[0-9]+_[rc]$|^i_r32$");
  static const Regex count("^[0-9]+$");
  constexpr std::array kLeading{"function", "transa", "transb", "m", "n", "k"};
  constexpr std::array kTypes{"a_type", "b_type", "c_type", "d_type", "compute_type"};
  const std::vector<std::string_view> arguments = split_at(line.substr(line.find("rocblas_")), ",");
  Fields call;
  std::size_t types = 0;
  std::string_view last_count;
  for (std::size_t i = 0; i < arguments.size() && types < kTypes.size(); ++i) {
    const std::string_view argument = trim_blanks(arguments[i]);
    if (i < kLeading.size()) call.add(kLeading.at(i), argument);
    if (type_name.matches(argument)) call.add(kTypes.at(types++), argument);
    if (count.matches(argument)) last_count = argument;
  }
  if (arguments.front().find("batched") != std::string_view::npos) call.add("batch_count", last_count);
  std::optional<Shape> shape = blas_call_shape(call);
  if (shape && shape->unservable.empty() && shape->inputs == Inputs::unstated) {
    throw UsageError("the call is cut off");
  }
  return shape;
}

// AITER's M, N and K are ours. Its quantised products name no type, but they do name their table.
std::optional<Shape> read_aiter_lookup(std::string_view line) {
  require_one_entry(line, "shape is");
  line.remove_prefix(line.find("shape "));
  const Fields call = Fields::of_pairs(line);
  const auto names = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  Shape shape{.m = call.extent({"m"}), .n = call.extent({"n"}), .k = call.extent({"k"})};
  if (!call.get({"bias"}).empty()) shape.bias = call.is_on("bias");
  if (const std::string_view type = call.get({"q_dtype_w", "dtype"}); !type.empty()) {
    shape.set_types(type, type, call.is_on("otype") ? call.get({"otype"}) : "");
    if (shape.inputs == Inputs::fp8) shape.inputs = Inputs::fp8_row_scaled;
  } else if (names("dtype is bf16")) {
    shape.set_types("bf16", "bf16", "");
  } else if (names("a4w4")) {
    shape.set_types("fp4", "fp4", "");
  } else if (names("a8w8")) {
    shape.inputs = names("a8w8_blockscale") ? Inputs::fp8_block_scaled : Inputs::fp8_row_scaled;
  } else {
    shape.unservable = "neither a type nor the name of AITER's table says how it is quantised";
  }
  if (!call.get({"b"}).empty()) shape.set_batch(call.extent({"b"}));
  return shape;
}

}  // namespace

const LineFormat* format_of_line(std::string_view line) {
  static const std::array formats{
      LineFormat{Regex(R"(\s*+["]?(\w*TunableOp_\w+|Validator)["]? *([,;\t]|$))", Regex::Anchor::start),
                 read_tunable_op, false},
      LineFormat{Regex(R"(Adesc=\[)"), read_matrix_descriptors},
      LineFormat{Regex(R"((hipblaslt|rocblas)-bench\s+[-\\])"), read_bench_command},
      LineFormat{Regex(R"(function"?: *["']?(matmul\b|rocblas_))"), read_profile_entry},
      LineFormat{Regex(R"((?<![\w,])rocblas_[a-z0-9_]+,[A-Z0-9])"), read_rocblas_trace},
      LineFormat{Regex(R"(shape (is )?(B: ?\d+, )?M:)"), read_aiter_lookup}};
  const auto* found =
      std::ranges::find_if(formats, [&](const LineFormat& format) { return format.marker.matches(line); });
  return found == formats.end() ? nullptr : found;
}

bool mentions_product(std::string_view line) {
  static const std::array sizes{Regex(R"((?i)\bm["']? ?[:= ] ?\d)"), Regex(R"((?i)\bn["']? ?[:= ] ?\d)"),
                                Regex(R"((?i)\bk["']? ?[:= ] ?\d)")};
  // Calls in the logs of cuBLAS, of AITER's Triton kernels and experts and of TunableOp, and results that
  // have lost their header.
  static const Regex call(R"(cublas\w{0,16}[Gg]emm\w{0,32}\(|GEMM.{0,80}: x=\(|\[fused_moe\] using)"
                          R"(|\b[nt]{2}_\d+_\d+_\d|^\s*[NT],[NT],\d)");
  return call.matches(line) ||
         std::ranges::all_of(sizes, [&](const Regex& size) { return size.matches(line); });
}

void require_one_entry(std::string_view line, std::string_view start) {
  if (line.find(start) != line.rfind(start)) throw UsageError("two entries run into each other");
}

}  // namespace tilesweep
