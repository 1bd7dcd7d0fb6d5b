tilesweep_module(runtime tilesweep_families)

add_library(tilesweep SHARED $<TARGET_OBJECTS:tilesweep_runtime>)
target_link_libraries(tilesweep PRIVATE tilesweep_families)
target_link_options(tilesweep PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
set_target_properties(tilesweep PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The library finds the shipped tables in the build folder as it does when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tilesweep)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/db/configs ${PROJECT_BINARY_DIR}/share/tilesweep/configs SYMBOLIC)
