set(host_sources host.c pool.c bugs.c calls.c confinement.c family.c outputs.c recording.c service.c)
add_fixture(safety_host ${host_sources} LIBRARIES ${CMAKE_DL_LIBS}
  OPTIONS -O2 -I${PROJECT_SOURCE_DIR}/preload/include -I${PROJECT_SOURCE_DIR}/analyzer
    -I${PROJECT_SOURCE_DIR}/preload)
# The loader ignores LD_PRELOAD in a setuid program, so only linking gets the library in.
add_fixture(safety_linked host.c pool.c LIBRARIES preload
  OPTIONS -I${PROJECT_SOURCE_DIR}/preload/include LINK_OPTIONS LINKER:--no-as-needed)
add_fixture(safety_plugin plugin.cpp SHARED OPTIONS -O2)
