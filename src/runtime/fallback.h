#pragma once

#include <functional>

#include "runtime/selector.h"

namespace tilesweep {

// `choice`, unless `compile` throws CompilerTooOld for its program. Then it is the first of the family's
// default configs that compiles, with the compiler's complaint as its note. If none does, the complaint is
// rethrown.
ConfigChoice compilable_choice(ConfigChoice choice, const Family& family, const Call& call,
                               std::string_view arch, const std::function<void(const Program&)>& compile);

}  // namespace tilesweep
