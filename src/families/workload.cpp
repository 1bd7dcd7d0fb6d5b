#include "families/workload.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "families/shape_matcher.h"
#include "families/user_kernel.h"
#include "problem/extents.h"
#include "problem/files/shape_file.h"
#include "problem/models/model.h"
#include "problem/text.h"
#include "support/distinct_list.h"
#include "support/files.h"

namespace tilesweep {
namespace {

// Runs `parse` on the text of a file, whose name goes in front of any complaint.
template <typename Parse>
auto parse_named_file(const std::string& path, std::size_t max_bytes, Parse parse) {
  const std::string text = read_file(path, max_bytes);
  try {
    return parse(text);
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", path, error.what());
  }
}

bool named_like_quantised_list(const std::filesystem::path& path) {
  const std::string name = lower_case(path.filename().string());
  return std::ranges::any_of(std::array{"a8w8", "a4w4", "fp8", "fp4"},
                             [&](const char* mark) { return name.find(mark) != std::string::npos; });
}

struct ProblemIdentity {
  static std::size_t hash(const Problem& problem) {
    return std::hash<std::string_view>()(problem.key.text()) + problem.m;
  }
  static bool equal(const Problem& a, const Problem& b) { return a == b; }
};

class WorkloadBuilder {
 public:
  WorkloadBuilder(const WorkloadRequest& request, const Family* chosen) : matcher_(request, chosen) {
    for (const std::string& m : request.m) ms_.push_back(parse_extent(trim_blanks(m), "--m"));
  }

  void add_shape(const std::string& text) {
    const auto extents = typed_extents(text, true);
    add_typed({.m = extents[0], .n = extents[1], .k = extents[2]}, text);
  }

  void add_nk(const std::string& text) {
    const auto extents = typed_extents(text, false);
    for (const Shape& shape : at_each_m({.n = extents[0], .k = extents[1]})) add_typed(shape, text);
  }

  void add_file(const std::string& path, bool as_layers) {
    bool untyped = false;
    for (auto& [shape, lines] : parse_named_file(path, kMaxShapeFileBytes, parse_shape_file)) {
      untyped |= shape.inputs == Inputs::unstated && shape.family.empty() && shape.unservable.empty();
      const auto match = matcher_.match(shape);
      if (const auto* reason = std::get_if<std::string>(&match)) {
        skip(shape, path, *reason).lines += lines;
      } else if (!as_layers) {
        add(std::get<Problem>(match));
      } else {
        shape.m = 0;
        for (const Shape& at_m : at_each_m(shape)) add_or_skip(matcher_.match(at_m), at_m, path);
      }
    }
    if (untyped && !matcher_.has_chosen_family() && named_like_quantised_list(path)) {
      workload_.notes.push_back(
          fmt::format("{}: its rows name no type, so they count as {}; --family changes that", path,
                      default_family().name));
    }
  }

  void add_model(std::string path, std::int64_t tp, bool unfused) {
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) path += "/config.json";
    const std::filesystem::path file(path);
    const std::filesystem::path modelopt = file.parent_path() / "hf_quant_config.json";
    const bool has_modelopt = file.filename() == "config.json" && std::filesystem::exists(modelopt, ignored);
    const std::string modelopt_text = has_modelopt ? read_file(modelopt, kMaxModelConfigBytes) : "";
    const auto parse = [&](std::string_view text) { return parse_model(text, tp, modelopt_text); };
    for (ModelLayer& layer : parse_named_file(path, kMaxModelConfigBytes, parse)) {
      if (unfused) layer.activation.clear();
      if (unfused && layer.experts) layer.experts->activation.clear();
      for (const Shape& shape : at_each_m(layer.shape)) {
        layer.shape = shape;
        add_layer(layer, path);
      }
    }
  }

  void add_suite(bool as_layers) {
    for (Shape& shape : matcher_.usual_family().operation->suite()) {
      if (matcher_.is_set(kFieldGroups)) shape.groups.reset();
      if (as_layers) shape.m = 0;
      for (const Shape& at_m : at_each_m(shape)) add_or_skip(matcher_.match(at_m), at_m, "--suite");
    }
  }

  Workload take() {
    workload_.problems = std::move(problems_).take();
    workload_.layers = std::move(layers_).take();
    return std::move(workload_);
  }

 private:
  // [M,] N and K. For a family that has no N it may be left out, and is then 0.
  std::vector<std::int64_t> typed_extents(const std::string& text, bool with_m) const {
    const bool without_n = !matcher_.usual_family().operation->fields().has(kFieldN) &&
                           split_at(text, "xX").size() == (with_m ? 2U : 1U);
    std::vector<std::int64_t> extents =
        parse_extents(text, fmt::format("{}{}K", with_m ? "M" : "", without_n ? "" : "N"));
    if (without_n) extents.insert(extents.end() - 1, 0);
    return extents;
  }

  std::vector<Shape> at_each_m(const Shape& shape) const {
    std::vector<Shape> shapes(std::max<std::size_t>(ms_.size(), 1), shape);
    for (std::size_t i = 0; i < ms_.size(); ++i) shapes[i].m = ms_[i];
    return shapes;
  }

  void add(const Problem& problem) { (problem.m == 0 ? layers_ : problems_).add(problem); }

  void add_typed(const Shape& shape, const std::string& text) {
    const auto match = matcher_.match_typed(shape);
    if (const auto* reason = std::get_if<std::string>(&match)) {
      throw UsageError("{} cannot take {}: {}", matcher_.usual_family().name, excerpt(text), *reason);
    }
    add(std::get<Problem>(match));
  }

  void add_or_skip(const ShapeMatcher::Match& match, const Shape& shape, const std::string& source) {
    if (const auto* problem = std::get_if<Problem>(&match)) return add(*problem);
    skip(shape, source, std::get<std::string>(match));
  }

  void add_layer(const ModelLayer& layer, const std::string& source) {
    const auto note_name = [&](std::vector<std::string>& names) {
      if (std::ranges::find(names, layer.name) == names.end()) names.push_back(layer.name);
    };
    auto match = matcher_.match_layer(layer);
    auto* problem = std::get_if<Problem>(&match);
    if (problem == nullptr) return note_name(skip(layer.shape, source, std::get<std::string>(match)).names);
    add(*problem);
    problem->m = 0;
    note_name(workload_.layer_names[*problem]);
  }

  SkippedShape& skip(const Shape& shape, const std::string& source, const std::string& reason) {
    const std::int64_t n = shape.k == 0 ? 0 : std::max<std::int64_t>(shape.n, 1);
    const auto [entry, fresh] =
        skipped_index_.try_emplace({source, shape.m, n, shape.k, reason}, workload_.skipped.size());
    if (fresh) workload_.skipped.push_back({source, shape.m, n, shape.k, reason});
    return workload_.skipped[entry->second];
  }

  ShapeMatcher matcher_;

  std::vector<std::int64_t> ms_;
  Workload workload_;
  DistinctList<Problem, ProblemIdentity> problems_;
  DistinctList<Problem, ProblemIdentity> layers_;
  std::map<std::tuple<std::string, std::int64_t, std::int64_t, std::int64_t, std::string>, std::size_t>
      skipped_index_;
};

Workload build_workload(const WorkloadRequest& request, const Family* chosen) {
  if (request.tp && request.model.empty()) throw UsageError("--tp needs --model");
  if (request.unfused && request.model.empty()) throw UsageError("--unfused needs --model");
  if (request.layers && request.shapes.empty() && !request.suite)
    throw UsageError("--layers needs --shapes or --suite");
  if (!request.m.empty() && request.nk.empty() && request.model.empty() && !request.suite &&
      !request.layers) {
    throw UsageError("--m needs --nk, --model, --layers or --suite");
  }
  WorkloadBuilder builder(request, chosen);
  for (const std::string& text : request.shape) builder.add_shape(text);
  for (const std::string& text : request.nk) builder.add_nk(text);
  for (const std::string& path : request.shapes) builder.add_file(path, request.layers);
  for (const std::string& path : request.model)
    builder.add_model(path, parse_extent(request.tp.value_or("1"), "--tp"), request.unfused);
  if (request.suite) builder.add_suite(request.layers);
  return builder.take();
}

}  // namespace

Workload resolve_workload(const WorkloadRequest& request) {
  return build_workload(request, request.family ? &family_named(*request.family) : nullptr);
}

Workload resolve_workload(const WorkloadRequest& request, const UserKernel& kernel) {
  const std::string& name = kernel.family.name;
  if (request.family && lower_case(*request.family) != lower_case(name))
    throw UsageError("--family is {}, but the kernel is for {}", excerpt(*request.family), name);
  return build_workload(request, &kernel.family);
}

}  // namespace tilesweep
