add_fixture(harmless_host host.c waits.c bystanders.c mappings.c PACKAGES libseccomp
  OPTIONS -O2 -I${PROJECT_SOURCE_DIR}/analyzer)
add_fixture(harmless_deny deny.c PACKAGES libseccomp)
