#pragma once

#include <memory>
#include <optional>

#include "families/family.h"

namespace tilesweep {

class Selector;

// The tables that the library would read on a device. Threads may share it.
class TablesInUse {
 public:
  explicit TablesInUse(const DeviceInfo& device);

  // The config that a tuning of this call would replace. Broken tables count as absent, since tuning is how
  // they are replaced.
  std::optional<Config> config_for(const Family& family, const Call& call) const;

 private:
  std::shared_ptr<const Selector> selector_;
};

}  // namespace tilesweep
