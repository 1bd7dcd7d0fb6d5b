tilesweep_module(sweep tilesweep_harness tilesweep_export tilesweep_runtime)

# The program finds the Python worker in the build folder as it does when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tilesweep)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/python ${PROJECT_BINARY_DIR}/share/tilesweep/python SYMBOLIC)
