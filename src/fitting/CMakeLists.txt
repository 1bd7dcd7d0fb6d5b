# Only scripts/fit_cost_model.py and its test need this.
add_library(tilesweep_fitting MODULE EXCLUDE_FROM_ALL estimates.cpp)
tilesweep_configure(tilesweep_fitting)
target_link_libraries(tilesweep_fitting PRIVATE tilesweep_families)
set_target_properties(tilesweep_fitting PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
