#include "sweep/tables_in_use.h"

#include "runtime/selector.h"

namespace tilesweep {

TablesInUse::TablesInUse(const DeviceInfo& device) {
  try {
    selector_ = std::make_shared<Selector>(device);
  } catch (const TableError&) {
    selector_ = nullptr;
  }
}

std::optional<Config> TablesInUse::config_for(const Family& family, const Call& call) const {
  if (!selector_) return std::nullopt;
  try {
    ConfigChoice selection = selector_->select(family, call);
    // The library launches no user's kernel, so without a table nothing is in use.
    if (selection.file.empty() && selection.config.space->origin() == Origin::user) return std::nullopt;
    return std::move(selection.config);
  } catch (const TableError&) {
    return std::nullopt;
  } catch (const UsageError&) {
    return std::nullopt;  // The selector rounds M up, perhaps to one that a user's kernel does not take.
  }
}

}  // namespace tilesweep
