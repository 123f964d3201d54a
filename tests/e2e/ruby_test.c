/* Ruby's threads, their loops and their locks. */
#include "runtimes_support.h"

#define SHAPES "tests/programs/ruby/shapes.rb"

static const char *const *command_with(const char *ruby, const char *name, int workers)
{
    return keep_args(ARGS(program(ruby), textf("%s/%s", SOURCE_DIR, SHAPES), shape_name(name),
                          textf("%d", workers)));
}

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    (void)healthy;
    return command_with("ruby", name, workers ?: 4);
}

FAULT(ruby, silent_backend, starvation, 3, .source = SHAPES, .marker = "the silent backend")
FAULT(ruby, list_of_jobs, starvation, 4, .culprit = "call_backend", .via = VIA_RUN)
FAULT(ruby, dispatcher, starvation, 3, .culprit = "call_backend")
FAULT(ruby, lender, starvation, 0, .culprit = "call_backend")
FAULT(ruby, crossed_locks, deadlock, 2, .source = SHAPES, .marker = "the second lock")
FAULT(ruby, one_connection, starvation, 0, .culprit = "call_backend")

HEALTHY(ruby, idle, 2)
HEALTHY(ruby, steady, 4)
HEALTHY(ruby, draining, 3)
HEALTHY(ruby, one_free, 3)
HEALTHY(ruby, producers, 3)

Test(ruby, the_queue_is_counted)
{
    struct process *host = START(.argv = command_for("silent_backend", 2, false));
    json_t *finding = await_finding(follow_until(host, "starvation"), "starvation");
    assert_json_int(finding, "pool.queued", 5);
}

Test(ruby, the_newest_is_diagnosed)
{
    struct process *host = START(.argv = command_with("ruby4.0", "crossed_locks", 2));
    await_output(host, "ready");
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    assert_culprit_at(finding, SHAPES, "the second lock");
}

Test(ruby, the_newest_is_left_alone)
{
    assert_left_alone(&(struct shape){.argv = command_with("ruby4.0", "producers", 3)});
}

Test(ruby, the_oldest_is_not_read_and_its_threads_pass_for_no_pool)
{
    const char *code = "server = TCPServer.new('127.0.0.1', 0); jobs = Queue.new;"
                       "3.times { Thread.new { loop { jobs.pop } } };"
                       "puts 'ready'; STDOUT.flush; server.accept";
    struct process *host = START(.argv = ARGS(program("ruby2.4"), "-rsocket", "-e", code));
    await_output(host, "ready");
    struct process *attach = process_finish(start_attach(host->pid, NULL));
    assert_json_int(await_finding(attach, "summary"), "pools", 0);
    assert_contains(process_stdout(attach), "Ruby");
}
