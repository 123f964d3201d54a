add_fixture(record_host host.c OPTIONS -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
  -I${PROJECT_SOURCE_DIR}/preload)
