add_fixture(dryrun_tasks tasks.cpp OPTIONS -O2)
add_fixture(dryrun_tasks_unoptimized tasks.cpp OPTIONS -O0)
add_fixture(dryrun_tasks_renamed tasks.cpp OPTIONS -O3 -Dwork=wait_for_lock
  $<$<NOT:$<BOOL:${CMAKE_CROSSCOMPILING}>>:-march=native>)
add_fixture(dryrun_tasks_static tasks.cpp OPTIONS -O2 LINK_OPTIONS -static)
add_fixture(dryrun_counter counter.c OPTIONS -O2)
add_fixture(dryrun_fibers fibers.c OPTIONS -O2)
add_fixture(dryrun_slow_to_wake slow_to_wake.c OPTIONS -O2)
add_dependencies(dryrun_tasks cli_filtered) # a test of these forbids the sandbox with it
