# `cmake --install build --prefix DIR` makes a folder that can be moved, to another distribution too.
# `--component tests` adds the test programs.

set(private_libraries ${CMAKE_INSTALL_LIBDIR}/tilesweep)

# Installs programs with the libraries they need, other than the system's own C and C++ run times.
function(tilesweep_install_programs folder)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "TARGETS;OPTIONS")
  file(RELATIVE_PATH to_libraries /${folder} /${CMAKE_INSTALL_LIBDIR})
  foreach(target IN LISTS given_TARGETS)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}/tilesweep;$ORIGIN/${to_libraries}")
    # An RPATH, unlike a RUNPATH, also serves what those libraries need in turn.
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
  string(MAKE_C_IDENTIFIER ${folder} needed)
  install(TARGETS ${given_TARGETS} RUNTIME_DEPENDENCY_SET ${needed} RUNTIME DESTINATION ${folder} ${given_OPTIONS})
  install(RUNTIME_DEPENDENCY_SET ${needed} DESTINATION ${private_libraries} ${given_OPTIONS}
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so"
    POST_EXCLUDE_REGEXES "^(/usr)?/lib.*/lib(stdc\\+\\+|gcc_s)\\.so")
endfunction()

tilesweep_install_programs(${CMAKE_INSTALL_BINDIR} TARGETS tilesweep_cli)
install(DIRECTORY schemas examples DESTINATION ${CMAKE_INSTALL_DATADIR}/tilesweep)
install(DIRECTORY db/configs DESTINATION ${CMAKE_INSTALL_DATADIR}/tilesweep OPTIONAL)
# The wheel is that package.
if(NOT SKBUILD)
  install(DIRECTORY src/python/tilesweep DESTINATION ${CMAKE_INSTALL_DATADIR}/tilesweep/python
    PATTERN __pycache__ EXCLUDE)
endif()
set(completions src/cli/completions/tilesweep)
install(FILES ${completions}.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME tilesweep)
install(FILES ${completions}.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _tilesweep)
install(FILES ${completions}.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(TILESWEEP_TESTS)
  get_target_property(test_programs tests MANUALLY_ADDED_DEPENDENCIES)
  tilesweep_install_programs(tests TARGETS ${test_programs} OPTIONS COMPONENT tests EXCLUDE_FROM_ALL)
endif()
