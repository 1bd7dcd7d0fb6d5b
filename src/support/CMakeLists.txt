tilesweep_module(support)
target_include_directories(tilesweep_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
