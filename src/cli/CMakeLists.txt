file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilesweep_cli ${sources})
tilesweep_configure(tilesweep_cli)
tilesweep_embed(tilesweep_cli completion_scripts ${CMAKE_CURRENT_SOURCE_DIR}/completions tilesweep.*)
target_link_libraries(tilesweep_cli PRIVATE
  tilesweep_sweep tilesweep_export tilesweep_report tilesweep_bench CLI11::CLI11)
set_target_properties(tilesweep_cli PROPERTIES
  OUTPUT_NAME tilesweep RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
