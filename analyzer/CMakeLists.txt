pkg_check_modules(ANALYZER_DEPS REQUIRED IMPORTED_TARGET libunwind-generic libdw libelf jansson
  ncursesw)
find_library(IBERTY iberty REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")

# Everything but main(), so that the tests link what the command runs.
add_library(analyzer STATIC ${sources})
target_include_directories(analyzer PUBLIC . ${PROJECT_SOURCE_DIR}/preload)
target_compile_definitions(analyzer PUBLIC POOLWATCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(analyzer PUBLIC PkgConfig::ANALYZER_DEPS ${IBERTY} m PRIVATE strict_warnings)
if(POOLWATCH_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(analyzer PUBLIC ${sanitizers})
  target_link_options(analyzer PUBLIC ${sanitizers})
endif()

add_executable(poolwatch cli/main.c)
target_link_libraries(poolwatch PRIVATE analyzer strict_warnings)
# Bound at load, so that the handler that outlives a crash does not need the loader.
target_link_options(poolwatch PRIVATE LINKER:-z,now)
