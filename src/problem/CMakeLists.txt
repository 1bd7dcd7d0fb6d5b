tilesweep_module(problem tilesweep_support)
tilesweep_embed(tilesweep_problem architecture_files ${CMAKE_CURRENT_SOURCE_DIR}/models *.json)
tilesweep_command_line_only(tilesweep_problem files/*.cpp models/*.cpp)
