find_path(BOOST_INCLUDE_DIR boost/tokenizer.hpp REQUIRED)

tilesweep_module(problem tilesweep_support)
target_include_directories(tilesweep_problem SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
