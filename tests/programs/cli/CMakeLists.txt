add_fixture(cli_pool pool.c LIBRARIES refpool OPTIONS -fno-optimize-sibling-calls)
add_fixture(cli_signals signals.c)
add_fixture(cli_threads threads.c)
add_fixture(cli_threads_static threads.c LINK_OPTIONS -static)
