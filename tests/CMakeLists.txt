add_subdirectory(bench)

add_executable(replay tools/replay.c)
target_link_libraries(replay PRIVATE analyzer strict_warnings)
set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

include(CheckLanguage)
check_language(CXX)
pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
if(NOT CRITERION_FOUND OR NOT CMAKE_CXX_COMPILER)
  message(STATUS "Skipping the tests: they need Criterion and a C++ compiler")
  if(NOT CMAKE_CXX_COMPILER)
    unset(CMAKE_CXX_COMPILER CACHE) # look again next time
  endif()
  return()
endif()

link_libraries(${CMAKE_DL_LIBS}) # a library of its own before glibc 2.34
include(support/fixtures.cmake)
file(GLOB fixture_lists CONFIGURE_DEPENDS programs/*/CMakeLists.txt)
foreach(list IN LISTS fixture_lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_support PUBLIC analyzer PkgConfig::CRITERION Threads::Threads
  strict_warnings)

# So that building a suite is enough to run it.
function(depend_on_programs suite area)
  foreach(list IN LISTS fixture_lists)
    get_filename_component(folder ${list} DIRECTORY)
    get_filename_component(name ${folder} NAME)
    if(area MATCHES "^${name}")
      depend_on_folder(${suite} ${folder})
    endif()
  endforeach()
endfunction()

# Each KIND/AREA_test.c is the target KIND_AREA and the test KIND/AREA, labelled KIND. Other C files
# in the folder are shared between its suites. KIND_tests builds them all.
function(add_suites kind timeout)
  file(GLOB suites CONFIGURE_DEPENDS ${kind}/*_test.c)
  file(GLOB shared CONFIGURE_DEPENDS ${kind}/*.c)
  list(REMOVE_ITEM shared ${suites})
  set(libraries test_support)
  if(shared)
    add_library(${kind}_shared STATIC ${shared})
    target_link_libraries(${kind}_shared PUBLIC test_support)
    set(libraries ${kind}_shared)
  endif()

  add_custom_target(${kind}_tests)
  foreach(source IN LISTS suites)
    string(REGEX REPLACE ".*/(.*)_test\\.c$" "\\1" area ${source})
    set(suite ${kind}_${area})
    add_executable(${suite} ${source})
    target_link_libraries(${suite} PRIVATE ${libraries})
    set_target_properties(${suite} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_dependencies(${kind}_tests ${suite})
    depend_on_programs(${suite} ${area})
    if(kind STREQUAL e2e)
      # Following a wait looks at every process and socket of the machine.
      target_compile_options(${suite} PRIVATE -include own_machine.h)
      add_dependencies(${suite} products)
      depend_on_folder(${suite} ${PROJECT_SOURCE_DIR}/samples)
    endif()
    # Criterion names the tests that it skips only when verbose.
    add_test(NAME ${kind}/${area} COMMAND ${suite} --verbose)
    # It also passes a test that leaks or crashes after its last assertion.
    set_tests_properties(${kind}/${area} PROPERTIES LABELS ${kind} TIMEOUT ${timeout}
      FAIL_REGULAR_EXPRESSION "ERROR: LeakSanitizer;during its setup or teardown")
  endforeach()
endfunction()

add_suites(unit 120)
add_suites(e2e 400)

# What the short pass in a guest runs. See vm/pass.bash.
add_custom_target(vm_programs)
foreach(fixture designs_pools go_oldest jvm_shapes)
  if(TARGET ${fixture})
    add_dependencies(vm_programs ${fixture})
  endif()
endforeach()
depend_on_folder(vm_programs ${PROJECT_SOURCE_DIR}/samples)
