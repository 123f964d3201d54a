add_fixture(agent_jobs jobs.c)
add_fixture(agent_locked locked.c)
add_fixture(agent_waiters waiters.c)
