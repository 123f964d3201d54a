add_fixture(slow_resolver slow_resolver.c SHARED)
