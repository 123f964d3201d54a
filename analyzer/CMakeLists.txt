pkg_check_modules(ANALYZER_DEPS REQUIRED IMPORTED_TARGET libdw libelf jansson ncursesw libseccomp
  libbpf zlib)
if(POOLWATCH_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  set_target_properties(PkgConfig::ANALYZER_DEPS PROPERTIES
    INTERFACE_LINK_LIBRARIES "${ANALYZER_DEPS_STATIC_LDFLAGS}")
endif()
find_library(IBERTY iberty REQUIRED)
find_library(UNISTRING unistring REQUIRED)

# Found by path, since `./dev` may have had to unpack it in a folder of its own.
find_library(UNWIND unwind REQUIRED)
find_library(UNWIND_REMOTE unwind-${CMAKE_SYSTEM_PROCESSOR} REQUIRED)
find_path(UNWIND_HEADERS libunwind-${CMAKE_SYSTEM_PROCESSOR}.h REQUIRED)
add_library(libunwind INTERFACE)
target_include_directories(libunwind SYSTEM INTERFACE ${UNWIND_HEADERS})
target_link_libraries(libunwind INTERFACE ${UNWIND_REMOTE} ${UNWIND})

# Capstone's tables for other processors cost 75,000 relocations at every start. Linked statically,
# with their entry points defined away, they are left out.
find_library(CAPSTONE NAMES libcapstone.a capstone REQUIRED)
find_path(CAPSTONE_HEADERS capstone/capstone.h REQUIRED)
add_library(capstone INTERFACE)
target_include_directories(capstone SYSTEM INTERFACE ${CAPSTONE_HEADERS})
target_link_libraries(capstone INTERFACE ${CAPSTONE})
foreach(other AArch64 ARM BPF EVM M680X M68K MOS65XX Mips PPC RISCV SH Sparc SystemZ TMS320C64x
    TRICORE WASM XCore)
  target_link_options(capstone INTERFACE
    LINKER:--defsym=${other}_global_init=0 LINKER:--defsym=${other}_option=0)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/analyzer/(cli/main\\.c$|capture/dryrun/stub/)")

# Everything but main(), so that the tests link what the command runs.
add_library(analyzer STATIC ${sources})
target_include_directories(analyzer PUBLIC . ${PROJECT_SOURCE_DIR}/preload)
target_compile_definitions(analyzer PUBLIC POOLWATCH_VERSION="${PROJECT_VERSION}")
# libc comes before libiberty, which has an obstack of its own that does not match libc's header.
target_link_libraries(analyzer
  PUBLIC libunwind capstone PkgConfig::ANALYZER_DEPS ${UNISTRING} Threads::Threads m c ${IBERTY}
  PRIVATE strict_warnings)
if(POOLWATCH_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(analyzer PUBLIC ${sanitizers})
  target_link_options(analyzer PUBLIC ${sanitizers})
endif()

# A program of its own, with no libc, which the analyzer carries inside it.
add_subdirectory(capture/dryrun/stub)
add_subdirectory(capture/runtimes/scripts)

add_executable(poolwatch cli/main.c)
target_link_libraries(poolwatch PRIVATE analyzer strict_warnings)
# Bound at load, so that the handler that outlives a crash does not need the loader.
target_link_options(poolwatch PRIVATE LINKER:-z,now)
if(POOLWATCH_STATIC)
  # The list of what was linked tells which licences to ship.
  target_link_options(poolwatch PRIVATE -static
    LINKER:--dependency-file=${PROJECT_BINARY_DIR}/linked.d)
endif()

file(GLOB_RECURSE checked CONFIGURE_DEPENDS *.[ch])
add_custom_command(OUTPUT layers.checked DEPENDS layers.cmake ${checked}
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake
  COMMAND ${CMAKE_COMMAND} -E touch layers.checked
  COMMENT "Checking that includes go one way")
add_custom_target(layers DEPENDS layers.checked)
add_dependencies(poolwatch layers)
