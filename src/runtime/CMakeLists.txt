tilesweep_module(runtime tilesweep_harness)

add_library(tilesweep SHARED $<TARGET_OBJECTS:tilesweep_runtime>)
target_link_libraries(tilesweep PRIVATE tilesweep_harness)
target_link_options(tilesweep PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
set_target_properties(tilesweep PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The library finds the shipped tables in the build folder as it does when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tilesweep)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/db/configs ${PROJECT_BINARY_DIR}/share/tilesweep/configs SYMBOLIC)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilesweep)
set_target_properties(tilesweep PROPERTIES INSTALL_RPATH $ORIGIN/tilesweep)
install(TARGETS tilesweep EXPORT tilesweep INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ../tilesweep.h TYPE INCLUDE)
# The library has no public dependencies, so its exported target is the whole package.
install(EXPORT tilesweep NAMESPACE tilesweep:: FILE tilesweepConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tilesweepConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tilesweepConfigVersion.cmake DESTINATION ${package_folder})
