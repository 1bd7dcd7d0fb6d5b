// A model's linear layers, fused and split as vLLM does it: a projection into heads or into an MLP is split
// along N, the one back out along K, and routers and latent down-projections are whole on every rank.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "problem/models/config.h"
#include "problem/shape.h"

namespace tilesweep {

struct LinearLayer {
  enum class Role : std::uint8_t {
    plain,
    experts,
    head,        // Quantised only where a config asks for it by name.
    unquantized  // Such as a router.
  };

  std::string name;                  // Within its decoder layer, such as "mlp.gate_up_proj".
  std::vector<std::string> modules;  // The checkpoint's, such as "mlp.gate_proj" and "mlp.up_proj".
  Shape shape;
  Role role = Role::plain;
  std::optional<ExpertSizes> experts = {};
  std::string activation = {};     // As in ModelLayer.
  bool cuts_scale_blocks = false;  // Whether the ranks would divide a block of scales between them.
};

// Those of the decoder layer that `config` has selected, on one of `tp` ranks. Throws UsageError.
std::vector<LinearLayer> decoder_layers(const ModelConfig& config, std::int64_t tp);
// Those that a model has once, such as its head.
std::vector<LinearLayer> outer_layers(const ModelConfig& config, std::int64_t tp);

}  // namespace tilesweep
