find_package(Catch2 REQUIRED)
include(${Catch2_DIR}/Catch.cmake)

# The target `tests` builds the test programs. They run from the root of the repository, on any machine.
add_custom_target(tests)

add_library(tilesweep_test_main STATIC EXCLUDE_FROM_ALL helpers/main.cpp)
target_compile_options(tilesweep_test_main PRIVATE -O0)
target_include_directories(tilesweep_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tilesweep_test_main PUBLIC
  CATCH_MAJOR=${Catch2_VERSION_MAJOR} TILESWEEP_SOURCE_DIR=".")
target_link_libraries(tilesweep_test_main PUBLIC Catch2::Catch2 tilesweep_options)

# Where NVIDIA's headers are installed, tests compare our own declarations with them.
find_path(CUDA_HEADERS cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(CUDA_HEADERS)
  target_include_directories(tilesweep_test_main SYSTEM PUBLIC ${CUDA_HEADERS})
endif()

# Each folder that is named after a module becomes the program test_<module>. The kernels' tests need them all.
file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(test_${folder} EXCLUDE_FROM_ALL ${sources})
  add_dependencies(tests test_${folder})
  tilesweep_configure(test_${folder})
  target_compile_options(test_${folder} PRIVATE -O0)
  target_link_libraries(test_${folder} PRIVATE tilesweep_test_main)
  if(folder MATCHES "^(kernels|runtime)$")
    target_link_libraries(test_${folder} PRIVATE tilesweep_sweep tilesweep_runtime)
  else()
    target_link_libraries(test_${folder} PRIVATE tilesweep_${folder})
  endif()
  # ctest runs each test case alone, so that it can report one as skipped: see helpers/main.cpp.
  catch_discover_tests(test_${folder} TEST_PREFIX "${folder}/" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    PROPERTIES SKIP_REGULAR_EXPRESSION "Tests that did not run" FAIL_REGULAR_EXPRESSION "No test cases matched")
endforeach()
