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
  - ninja
  - python>=3.10
  - pytest
  - catch2
  - cli11
  - fmt
  - libsqlite
  - nlohmann_json
  - pcre2
  - sqlitecpp
  - xxhash
