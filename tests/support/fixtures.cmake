enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)
find_file(CXX_20_LIBRARY latch PATHS ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES} NO_DEFAULT_PATH
  NO_CMAKE_FIND_ROOT_PATH)
set(FIXTURE_DIR ${PROJECT_BINARY_DIR}/fixtures)

# Records why fixture NAME is not built. A test that asks for it is skipped with this reason.
function(skip_fixture name missing)
  message(STATUS "Skipping fixture ${name}: ${missing} is not installed")
  file(WRITE ${FIXTURE_DIR}/${name}.skipped "${missing} is not installed")
endfunction()

# add_fixture(NAME SOURCE... [SHARED] [PACKAGES pkg-config-name...] [HEADERS header...]
#             [LIBRARIES library...] [OPTIONS compiler-flag...] [LINK_OPTIONS linker-flag...])
#
# Builds the target NAME, with threads and debug information, for tests to find as fixture("NAME").
# With SHARED it is a library, under the same plain name. It is skipped if one of PACKAGES or HEADERS
# is missing, or if it is a C++ program and the compiler's library is older than C++20.
function(add_fixture name)
  cmake_parse_arguments(PARSE_ARGV 1 arg SHARED "" "PACKAGES;HEADERS;LIBRARIES;OPTIONS;LINK_OPTIONS")
  if(arg_UNPARSED_ARGUMENTS MATCHES "\\.cpp" AND NOT arg_SHARED AND NOT CXX_20_LIBRARY)
    skip_fixture(${name} "a C++20 library")
    return()
  endif()
  foreach(package IN LISTS arg_PACKAGES)
    string(MAKE_C_IDENTIFIER "FIXTURE_${package}" id)
    pkg_check_modules(${id} QUIET IMPORTED_TARGET ${package})
    if(NOT ${id}_FOUND)
      skip_fixture(${name} ${package})
      return()
    endif()
    list(APPEND arg_LIBRARIES PkgConfig::${id})
  endforeach()
  foreach(header IN LISTS arg_HEADERS)
    string(MAKE_C_IDENTIFIER "FIXTURE_${header}" id)
    find_file(${id} ${header} PATH_SUFFIXES include)
    if(NOT ${id})
      skip_fixture(${name} ${header})
      return()
    endif()
  endforeach()

  file(REMOVE ${FIXTURE_DIR}/${name}.skipped)
  if(arg_SHARED)
    add_library(${name} SHARED ${arg_UNPARSED_ARGUMENTS})
  else()
    add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  endif()
  target_compile_options(${name} PRIVATE -g -UNDEBUG -Wall -Wextra
    $<$<BOOL:${POOLWATCH_WERROR}>:-Werror> ${arg_OPTIONS})
  target_link_options(${name} PRIVATE ${arg_LINK_OPTIONS})
  target_link_libraries(${name} PRIVATE Threads::Threads ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ""
    RUNTIME_OUTPUT_DIRECTORY ${FIXTURE_DIR} LIBRARY_OUTPUT_DIRECTORY ${FIXTURE_DIR})
endfunction()
