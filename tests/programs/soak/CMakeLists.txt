# The benchmarks' workloads, which `./dev bench` runs for much longer.
set(workloads ${PROJECT_SOURCE_DIR}/tests/bench/workloads)
foreach(name soak crowd)
  add_fixture(soak_${name} ${workloads}/${name}.c ${workloads}/plain_pool.c ${workloads}/workload.c
    OPTIONS -O2)
endforeach()
