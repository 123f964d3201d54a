add_fixture(proofs_pool pool.cpp OPTIONS -O2)
