tilesweep_module(device tilesweep_launch tilesweep_problem)
tilesweep_embed(tilesweep_device kernel_files ${PROJECT_SOURCE_DIR}/kernels *.h *.cuh *.cu *.cpp)
