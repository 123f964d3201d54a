set(options -O0 -D_GNU_SOURCE)
add_fixture(services_prefork prefork.c OPTIONS ${options})
add_fixture(services_lock_cycle lock_cycle.c OPTIONS ${options})
add_fixture(services_parents parents.c OPTIONS ${options} LIBRARIES refpool)
