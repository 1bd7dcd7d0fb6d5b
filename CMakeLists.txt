cmake_minimum_required(VERSION 3.22)
project(tilesweep VERSION 0.1.0 LANGUAGES C CXX)

option(TILESWEEP_TESTS "Build the tests and benchmarks" ON)
option(TILESWEEP_UNITY "Compile each module as one unit: quicker from scratch, slower after an edit" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

# In dependency order: a module links only to those before it.
foreach(module support problem configs launch device families harness store report export runtime sweep bench cli fitting)
  add_subdirectory(src/${module})
endforeach()

if(TILESWEEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()

include(cmake/Install.cmake)
