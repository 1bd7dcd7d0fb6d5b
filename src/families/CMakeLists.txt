tilesweep_module(families tilesweep_device tilesweep_configs)
# These are part of the kernels' hashes.
tilesweep_embed(tilesweep_families host_sources ${PROJECT_SOURCE_DIR}/src
  families/cpu/* families/cublaslt/* families/hopper/* families/portable/* families/quant/*
  families/gemm_traits.h launch/*.h launch/*.cpp device/cuda/tensor_map.*)
tilesweep_embed(tilesweep_families cost_model_files ${PROJECT_SOURCE_DIR}/db/cost_models *.json)

tilesweep_command_line_only(tilesweep_families manifest/*.cpp shape_matcher.cpp workload.cpp)
