#pragma once

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "helpers/testing.h"
#include "problem/models/model.h"
#include "support/files.h"

namespace tilesweep {

inline std::string example_model(const std::string& name, const std::string& changes = "{}") {
  auto config =
      nlohmann::json::parse(read_file(TILESWEEP_SOURCE_DIR "/examples/models/" + name + ".json", 4096));
  config.update(nlohmann::json::parse(changes));
  return config.dump();
}

// "[groups*]NxK", then "+" for a bias, "r" or "b" for row- or block-scaled FP8, and "!" if it cannot be
// served.
inline std::string layers_text(const std::string& config, std::int64_t tp = 1) {
  std::vector<std::string> words;
  for (const ModelLayer& layer : parse_model(config, tp)) {
    const Shape& shape = layer.shape;
    words.push_back(fmt::format(
        "{}{}x{}{}{}{}{}", shape.groups ? fmt::format("{}*", *shape.groups) : "", shape.n, shape.k,
        shape.bias == true ? "+" : "", shape.inputs == Inputs::fp8_row_scaled ? "r" : "",
        shape.inputs == Inputs::fp8_block_scaled ? "b" : "", shape.unservable.empty() ? "" : "!"));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace tilesweep
