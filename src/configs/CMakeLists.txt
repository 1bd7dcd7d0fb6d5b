tilesweep_module(configs tilesweep_support)
tilesweep_embed(tilesweep_configs bounds_files ${CMAKE_CURRENT_SOURCE_DIR} *.json)
tilesweep_embed(tilesweep_configs schema_files ${PROJECT_SOURCE_DIR}/schemas *.json)
target_include_directories(tilesweep_configs SYSTEM PRIVATE ${VALIJSON_INCLUDE_DIR})
target_compile_definitions(tilesweep_configs PRIVATE VALIJSON_USE_EXCEPTIONS=1)
# In an object of its own, so that the run-time library does not link valijson.
set_source_files_properties(json_schema.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
