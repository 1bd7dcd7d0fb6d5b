find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Debian and Ubuntu package valijson, but conda-forge does not. Only its headers are used.
find_path(VALIJSON_INCLUDE_DIR valijson/validator.hpp)
if(NOT VALIJSON_INCLUDE_DIR)
  include(FetchContent)
  FetchContent_Declare(valijson
    GIT_REPOSITORY https://github.com/tristanpenman/valijson.git
    GIT_TAG 4edda758546436462da479bb8c8514f8a95c35ad  # v1.0.6
    GIT_SUBMODULES ""
    SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(valijson)
  set(VALIJSON_INCLUDE_DIR ${valijson_SOURCE_DIR}/include)
endif()
