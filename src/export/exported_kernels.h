#pragma once

#include <memory>
#include <optional>

#include "export/segments.h"
#include "families/family.h"
#include "families/manifest/constraints.h"
#include "store/database.h"

namespace tilesweep {

// What an export knows of one family's kernels on one device. The bundled ones are at hand. A user's kernel,
// in whatever language, is known only from what the database says of it.
class ExportedKernels {
 public:
  virtual ~ExportedKernels() = default;

  // Family::hash() of today's version.
  virtual std::string hash() const = 0;
  // Whether a config's kernel is as it was when `old_hash` was made.
  virtual bool is_unchanged(const std::string& config, const std::string& old_hash) const = 0;

  // Whether today's kernels take a table's config. `sample` is one that they do take.
  virtual bool is_legal(const nlohmann::json& config, const nlohmann::json& sample) const = 0;
  // The config without notes, and with any parameters that have been added since it was written.
  virtual nlohmann::json spelt_in_full(const nlohmann::json& config) const = 0;
  // Null if legal configs are legal for every shape.
  virtual const ShapeConstraints* constraints() const { return nullptr; }

  // The cost model's pick. Absent if there is no cost model, or no kernel takes the problem.
  virtual std::optional<Config> estimate(const Problem& /*problem*/) const { return std::nullopt; }
  // A config for each bucket that is right on every shape. Absent if defaults must come from measurements.
  virtual std::optional<Segments> built_in_defaults(const Bounds& /*bounds*/) const { return std::nullopt; }
  // Whether the library would choose among configs at each of fine_bounds() if it had no table.
  virtual bool has_fine_estimates() const { return false; }

  virtual std::optional<Config> vendor_default() const { return std::nullopt; }
  // Whether the config is the vendor's, and the export leaves those out.
  virtual bool leaves_out(const nlohmann::json& /*config*/) const { return false; }
  virtual bool leaves_any_out() const { return false; }
};

// `newest` is the family's latest run on `device`. `bundled_only` leaves the vendor's library out.
std::shared_ptr<const ExportedKernels> exported_kernels(const Database& database, const DeviceInfo& device,
                                                        const Run& newest, bool bundled_only);

}  // namespace tilesweep
