set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Reports name lines and callers, whatever the build type.
add_compile_options(-g -fno-optimize-sibling-calls)

file(GLOB refpool_sources CONFIGURE_DEPENDS refpool/*.c)
add_library(refpool SHARED ${refpool_sources})
target_include_directories(refpool PUBLIC refpool)
target_link_libraries(refpool PUBLIC Threads::Threads PRIVATE strict_warnings)
set_target_properties(refpool PROPERTIES
  C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF)

foreach(sample sync_over_async sleepers fan_out ui_context growing_pool pool_cycle
    slow_service)
  add_executable(${sample} ${sample}.c)
  target_link_libraries(${sample} PRIVATE refpool strict_warnings)
endforeach()

add_executable(own_pool own_pool.c)
target_include_directories(own_pool PRIVATE refpool)
target_link_libraries(own_pool PRIVATE header Threads::Threads strict_warnings)
