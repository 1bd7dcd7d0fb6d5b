tilesweep_module(support ${PCRE2_LIBRARY})
target_include_directories(tilesweep_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${PCRE2_INCLUDE_DIR})
tilesweep_command_line_only(tilesweep_support regex.cpp)
