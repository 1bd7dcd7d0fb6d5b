cmake_minimum_required(VERSION 3.22)
project(linear LANGUAGES C)

find_package(tilesweep 0.1 REQUIRED)
add_executable(linear linear.c)
target_link_libraries(linear PRIVATE tilesweep::tilesweep)
