# Everything that scripts/run.sh and scripts/test.sh need, for users without root:
#   conda env create -f environment.yml && conda activate tilesweep
name: tilesweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.22
  - git  # conda-forge lacks valijson, so CMake fetches its headers.
  - ninja
  - python>=3.10
  - pytest
  - catch2
  - cli11
  - fmt
  - libboost-headers
  - libsqlite
  - muparser
  - nlohmann_json
  - sqlitecpp
  - xxhash
