file(GLOB sources CONFIGURE_DEPENDS record/*.c hooks/*.c adapters/*.c watcher/*.c)
add_library(preload SHARED ${sources})
set_target_properties(preload PROPERTIES
  OUTPUT_NAME poolwatch
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  C_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
target_include_directories(preload PRIVATE .)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(condvar_version GLIBC_2.17)
  # The helpers for atomics need a constructor, and a hook may run before any.
  target_compile_options(preload PRIVATE -mno-outline-atomics -mbranch-protection=standard)
else()
  set(condvar_version GLIBC_2.3.2)
endif()
configure_file(versions.map.in versions.map @ONLY)
target_compile_definitions(preload PRIVATE CONDVAR_VERSION="${condvar_version}")

# Hooks count on inlining and tail calls in every build type. Fortified headers would rename the
# functions that they define, and a stack protector or frame pointer would give the hottest a frame.
target_compile_options(preload PRIVATE
  -O2 -fasynchronous-unwind-tables -fno-plt -fno-stack-protector -fomit-frame-pointer
  -U_FORTIFY_SOURCE -fno-lto)
# Bound at load, so that no hook ever enters the loader. Two segments load faster than four.
target_link_options(preload PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map
  LINKER:-z,now LINKER:-z,defs LINKER:-z,nodelete LINKER:--as-needed
  LINKER:-z,noseparate-code)
target_link_libraries(preload PRIVATE strict_warnings)

# Before glibc 2.34 these are libraries of their own, and a host may load libpthread only after the
# hooks have looked up what they stand in for. From 2.34 on they add nothing.
target_link_libraries(preload PRIVATE pthread dl)

if(POOLWATCH_SYSROOT)
  target_compile_options(preload PRIVATE --sysroot=${POOLWATCH_SYSROOT} ${include_compat})
  if(CMAKE_CROSSCOMPILING) # such a compiler has headers of a libc that --sysroot does not replace
    target_compile_options(preload PRIVATE -isystem${POOLWATCH_SYSROOT}/usr/include)
  endif()
  # The compiler's own folders would still lead to this system's libc, so the sysroot's come first.
  target_link_options(preload PRIVATE --sysroot=${POOLWATCH_SYSROOT}
    -B${POOLWATCH_SYSROOT}/usr/lib64 -L${POOLWATCH_SYSROOT}/usr/lib64)
endif()
