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
    auto selection = selector_->select(family, call);
    return selection.file.empty() ? std::nullopt : std::optional(std::move(selection.config));
  } catch (const TableError&) {
    return std::nullopt;
  }
}

}  // namespace tilesweep
