add_library(tilesweep_options INTERFACE)
target_include_directories(tilesweep_options INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_options(tilesweep_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
target_compile_definitions(tilesweep_options INTERFACE TILESWEEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilesweep_options INTERFACE
  fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# Gives a target the project's compiler options and, if they are on, unity builds.
function(tilesweep_configure target)
  target_link_libraries(${target} PUBLIC tilesweep_options)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TILESWEEP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# tilesweep_module(NAME LIBRARY...) makes the static library tilesweep_NAME from the current folder.
function(tilesweep_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    add_library(tilesweep_${name} INTERFACE)
    target_link_libraries(tilesweep_${name} INTERFACE tilesweep_options ${ARGN})
    return()
  endif()
  add_library(tilesweep_${name} STATIC ${sources})
  tilesweep_configure(tilesweep_${name})
  target_link_libraries(tilesweep_${name} PUBLIC ${ARGN})
endfunction()

# tilesweep_command_line_only(TARGET PATTERN...) compiles the matching sources apart from the rest of the module.
# libtilesweep calls none of them, and so links neither them nor the libraries that they need.
function(tilesweep_command_line_only target)
  file(GLOB_RECURSE sources *.cpp)
  file(GLOB_RECURSE apart ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP library)
  set_source_files_properties(${apart} PROPERTIES UNITY_GROUP command_line)
endfunction()

# tilesweep_embed(TARGET FUNCTION FOLDER PATTERN...) defines tilesweep::FUNCTION(), which returns the matching
# text files of FOLDER, sorted by name, as a std::span<const EmbeddedFile>.
function(tilesweep_embed target function folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DFOLDER=${folder} "-DFILES=${files}" -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    COMMENT "Embedding ${function}" VERBATIM)
  target_sources(${target} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
