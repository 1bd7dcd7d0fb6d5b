#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace tilesweep {

// The hash of all that decides a bundled kernel's code and launch for a config and a call: `device_source`,
// the host sources in its `folder` of src/families, the `shared` files of src/families, the list of types and
// the launch helpers. Comments and layout are left out. So are the folder's files that decide neither, whose
// names begin with cost, space, operation, reference or c_interface.
std::string code_hash(std::string_view folder, std::string_view device_source,
                      std::initializer_list<std::string_view> shared = {});

// A file of src/families, such as "steps/reference_jobs.h", as it was built.
std::string_view family_source(std::string_view name);

}  // namespace tilesweep
