cmake_minimum_required(VERSION 3.18...3.25)
project(poolwatch VERSION 0.3.0 DESCRIPTION "Thread-pool starvation detector" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(POOLWATCH_WERROR "Treat compiler warnings as errors" OFF)
option(POOLWATCH_SANITIZE "Build the analyzer and its tests with ASan and UBSan" OFF)
option(POOLWATCH_STATIC "Link the command statically, libc included" OFF)
set(POOLWATCH_SYSROOT "" CACHE PATH "The root of an older glibc to build the library against")
option(BUILD_TESTING "Build the tests" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The command and the library find each other by this layout, so it is the same everywhere.
set(CMAKE_INSTALL_BINDIR bin)
set(CMAKE_INSTALL_LIBDIR lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

include(CheckIncludeFile)
check_include_file(sys/pidfd.h HAVE_GLIBC_2_36)
set(include_compat "$<$<COMPILE_LANGUAGE:C>:-include${PROJECT_SOURCE_DIR}/preload/compat.h>")
if(NOT HAVE_GLIBC_2_36)
  add_compile_options(${include_compat})
endif()

add_library(strict_warnings INTERFACE)
target_compile_options(strict_warnings INTERFACE
  -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes -Wmissing-prototypes
  -Wwrite-strings $<$<BOOL:${POOLWATCH_WERROR}>:-Werror>)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
  # It misfires on designated initializers.
  target_compile_options(strict_warnings INTERFACE -Wno-missing-field-initializers)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(preload)
add_subdirectory(analyzer)
add_subdirectory(analyzer/packaging)
add_subdirectory(samples)

function(depend_on_folder target folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  if(targets)
    add_dependencies(${target} ${targets})
  endif()
endfunction()

add_custom_target(products)
depend_on_folder(products preload)
depend_on_folder(products analyzer)
add_custom_target(demo)
add_dependencies(demo products man_page) # all that an install needs
depend_on_folder(demo samples)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
