#include "base/macros.h"
#include "base/scoped.h"
#include "pools/sources.h"
#include "runtimes/jvm/calls.h"
#include "runtimes/jvm/dump.h"
#include "runtimes/managed/guess.h"
#include "runtimes/managed/waits.h"
#include "runtimes_damage.h"

static const char DUMP[] =
    "Full thread dump OpenJDK 64-Bit Server VM (17.0.15+6 mixed mode):\n"
    "\n"
    "\"owner \"x\" nid=0x9\" #12 prio=5 os_prio=0 tid=0x00007f3c nid=0x2a waiting on condition\n"
    "   java.lang.Thread.State: WAITING (parking)\n"
    "\tat jdk.internal.misc.Unsafe.park(java.base@17.0.15/Native Method)\n"
    "\tat java.util.concurrent.locks.LockSupport.park(java.base@17.0.15/LockSupport.java:211)\n"
    "\tat java.util.concurrent.FutureTask.get(java.base@17.0.15/FutureTask.java:190)\n"
    "\tat shop.Orders.price(Orders.java:16)\n"
    "\t- locked <0x000000070ff0> (a java.lang.Object)\n"
    "\tat shop.Orders$$Lambda$1/0x00007f0a08.call(Unknown Source)\n"
    "\n"
    "\"waiter\" #13 [43] prio=5 os_prio=0 tid=0x00007f3d nid=43 in Object.wait()\n"
    "\tat java.lang.Object.wait(Native Method)\n"
    "\t- waiting on <0x000000070ff0> (a java.lang.Object)\n"
    "\tat shop.Orders.drain(Orders.java:30)\n"
    "\t- locked <0x000000070ff0> (a java.lang.Object)\n"
    "\n"
    "\"rival\" #14 prio=5 os_prio=0 tid=0x00007f3e nid=0x2c waiting for monitor entry\n"
    "\tat shop.Orders.audit(Orders.java:22)\n"
    "\t- waiting to lock <0x000000070ff0> (a java.lang.Object)\n"
    "\n"
    "\"ForkJoinPool-1-worker-1\" #21 [45] daemon prio=5 os_prio=0 tid=0x00007f3f  [0x00007f01]\n"
    "   Carrying virtual thread #20\n"
    "\tat jdk.internal.vm.Continuation.run(java.base@25/Continuation.java:251)\n"
    "   Mounted virtual thread #20\n"
    "\tat shop.Orders.ship(Orders.java:40)\n";

static struct arena arena;

static void open_arena(void)
{
    arena_init(&arena);
}

static void close_arena(void)
{
    arena_deinit(&arena);
}

TestSuite(jvm, .init = open_arena, .fini = close_arena);

static const struct dumped_thread *dumped(pid_t tid)
{
    const struct dumped_thread *thread = dump_parse(&arena, arena_strdup(&arena, DUMP));
    while (thread && thread->tid != tid)
        thread = thread->next;
    cr_assert_not_null(thread);
    return thread;
}

Test(jvm, a_dump_gives_frames_with_their_lines)
{
    const struct stack *stack = &dumped(42)->stack;
    cr_assert_eq(stack->depth, 4);
    cr_assert_null(stack->frames[0].file);
    cr_assert_str_eq(stack->frames[0].module, "java.base");
    cr_assert_str_eq(stack_culprit(stack)->function, "shop.Orders.price");
    cr_assert_str_eq(stack_culprit(stack)->file, "Orders.java");
    cr_assert_eq(stack_culprit(stack)->line, 16);
}

Test(jvm, a_carrier_shows_the_frames_of_its_virtual_thread)
{
    cr_assert_eq(dumped(45)->stack.depth, 1);
    cr_assert_str_eq(dumped(45)->stack.frames->function, "shop.Orders.ship");
}

Test(jvm, a_name_cannot_pass_for_another_thread)
{
    cr_assert_str_eq(dumped(42)->name, "owner \"x\" nid=0x9");
}

Test(jvm, a_monitor_is_not_owned_by_a_thread_that_waits_in_it)
{
    cr_assert_eq(dumped(44)->monitor_owner, 42);
    cr_assert_eq(dumped(43)->monitor_owner, 0);
}

Test(jvm, the_call_that_the_program_made_names_the_wait)
{
    struct testimony testimony = {.stack = &dumped(42)->stack};
    waits_name_call(&(struct runtime){.calls = JAVA_CALLS}, &testimony);
    cr_assert_eq(testimony.wait, WAIT_RESULT);
    assert_contains(testimony.advice, "get()");
}

Test(jvm, a_pool_is_named_after_its_threads)
{
    cr_assert_str_eq(guess_pool_name(&arena, "pool-1-thread-4"), "pool-1");
    cr_assert_str_eq(guess_pool_name(&arena, "ForkJoinPool-2-worker-11"), "ForkJoinPool-2");
    cr_assert_str_eq(guess_pool_name(&arena, "render-12"), "render");
    cr_assert_str_eq(guess_pool_name(&arena, "7"), "7");
}

Test(jvm, a_damaged_dump_gives_only_sound_threads)
{
    struct random random = {.state = 1};
    size_t frames = 0;
    for (int round = 0; round < 2000; round++) {
        size_t size;
        SCOPED_FREE char *bytes = mutated_copy(&random, DUMP, sizeof DUMP - 1, &size);
        SCOPED_FREE char *text = strndup(size ? bytes : "", size);
        for (const struct dumped_thread *thread = dump_parse(&arena, text); thread;
             thread = thread->next) {
            cr_assert(thread->tid > 0 && thread->monitor_owner != thread->tid);
            FOR_EACH(frame, thread->stack.frames, thread->stack.depth)
                cr_assert(frame->line >= 0 && strlen(frame->function) < size);
            frames += thread->stack.depth;
        }
    }
    cr_assert_gt(frames, 0);
}

Test(jvm, a_damaged_heap_is_survived)
{
    struct process *host = START(.argv = ARGS(program("java"), "-XX:-UsePerfData", "-Xmx64m", "-cp",
                                              fixture("jvm_shapes"), "Shapes", "join", "3"));
    await_output(host, "started");
    assert_survives_damage(&jvm_source, host, 3);
    unlink(textf("/tmp/.java_pid%d", host->pid));
}
