add_fixture(harmless_host host.c waits.c bystanders.c mappings.c OPTIONS -O2 PACKAGES libseccomp)
add_fixture(harmless_deny deny.c PACKAGES libseccomp)
