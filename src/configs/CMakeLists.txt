tilesweep_module(configs tilesweep_support)
tilesweep_embed(tilesweep_configs bounds_files ${CMAKE_CURRENT_SOURCE_DIR} *.json)
