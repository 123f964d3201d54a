file(GLOB sources CONFIGURE_DEPENDS record/*.c hooks/*.c adapters/*.c watcher/*.c)
add_library(preload SHARED ${sources})
set_target_properties(preload PROPERTIES
  OUTPUT_NAME poolwatch
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  C_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
target_include_directories(preload PRIVATE .)

# Hooks count on inlining and tail calls in every build type. Fortified headers would rename the
# functions that they define, and a stack protector or frame pointer would give the hottest a frame.
target_compile_options(preload PRIVATE
  -O2 -fasynchronous-unwind-tables -fno-plt -fno-stack-protector -fomit-frame-pointer
  -U_FORTIFY_SOURCE -fno-lto)
# Bound at load, so that no hook ever enters the loader. Two segments load faster than four.
target_link_options(preload PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map
  LINKER:-z,now LINKER:-z,defs LINKER:-z,nodelete LINKER:--as-needed
  LINKER:-z,noseparate-code)
target_link_libraries(preload PRIVATE strict_warnings)
