tilesweep_module(families tilesweep_device tilesweep_configs)
# These are part of the kernels' hashes. A new family's folder needs no entry.
tilesweep_embed(tilesweep_families host_sources ${PROJECT_SOURCE_DIR}/src
  families/*/* families/gemm_traits.h launch/*.h launch/*.cpp device/cuda/tensor_map.*)
tilesweep_embed(tilesweep_families cost_model_files ${PROJECT_SOURCE_DIR}/db/cost_models *.json)

tilesweep_command_line_only(tilesweep_families manifest/*.cpp tunable/*.cpp shape_matcher.cpp workload.cpp)
