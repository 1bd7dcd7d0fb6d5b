tilesweep_module(sweep tilesweep_harness tilesweep_store tilesweep_runtime)
# The headers of store/ and runtime/ each declare a Selection.
set_source_files_properties(tables_in_use.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
