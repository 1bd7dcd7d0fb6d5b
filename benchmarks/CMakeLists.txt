# The target `benchmarks` builds a program from each source here.
add_custom_target(benchmarks)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  add_dependencies(benchmarks ${name})
  tilesweep_configure(${name})
  target_link_libraries(${name} PRIVATE tilesweep_runtime)
endforeach()
