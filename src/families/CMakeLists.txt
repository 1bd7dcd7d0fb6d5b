tilesweep_module(families tilesweep_device tilesweep_configs)
# These are part of the kernels' hashes.
tilesweep_embed(tilesweep_families host_sources ${PROJECT_SOURCE_DIR}/src
  families/cpu/* families/cublaslt/* families/hopper/* families/portable/* families/quant/*
  launch/*.h launch/*.cpp device/cuda/tensor_map.*)

find_package(muparser REQUIRED)
target_link_libraries(tilesweep_families PRIVATE muparser::muparser)

# Manifests are a unit of their own, so that libtilesweep, which reads none, does not need muparser.
file(GLOB_RECURSE sources *.cpp)
file(GLOB manifest_sources manifest/*.cpp)
set_target_properties(tilesweep_families PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP bundled)
set_source_files_properties(${manifest_sources} PROPERTIES UNITY_GROUP manifest)
