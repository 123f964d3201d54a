add_fixture(steady_pools pools.cpp OPTIONS -O2)
