tilesweep_module(configs tilesweep_problem)
tilesweep_embed(tilesweep_configs bounds_files ${CMAKE_CURRENT_SOURCE_DIR} *.json)
tilesweep_embed(tilesweep_configs schema_files ${PROJECT_SOURCE_DIR}/schemas *.json)
tilesweep_command_line_only(tilesweep_configs json_schema.cpp validate/*.cpp)
