/* The pools of Java's libraries, which no code here knows by name. */
#include "runtimes_support.h"

#define SOURCE "tests/programs/jvm/Frameworks.java"

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    return keep_args(ARGS(program("java"), textf("@%s", fixture("jvm_frameworks")), "Frameworks",
                          shape_name(name), textf("%d", workers),
                          healthy ? HEALTHY_MS : STARVED_MS));
}

FAULT(jvm_frameworks, jetty, deadlock, 4, .culprit = "Frameworks.flush")
FAULT(jvm_frameworks, jetty_server, deadlock, 3, .culprit = "Frameworks.flush")
FAULT(jvm_frameworks, netty, deadlock, 1, .culprit = "Frameworks.lookUp", .proven = true)
FAULT(jvm_frameworks, hikari, deadlock, 3, .culprit = "Frameworks.audit")
FAULT(jvm_frameworks, commons_pool, deadlock, 2, .source = SOURCE, .marker = "wants a second")
FAULT(jvm_frameworks, semaphore, starvation, 2, .source = SOURCE, .marker = "keeps the permit")

HEALTHY(jvm_frameworks, jetty_busy, 4)
HEALTHY(jvm_frameworks, jboss_idle, 2)
HEALTHY(jvm_frameworks, netty_idle, 2)
HEALTHY(jvm_frameworks, hikari_busy, 2)

Test(jvm_frameworks, connections_that_nobody_holds_have_leaked)
{
    assert_diagnosed(&(struct shape){.argv = command_for("hikari_leak", 2, false),
                                     .kind = "deadlock",
                                     .culprit = "Frameworks.leak",
                                     .fix = "on every path"});
}

Test(jvm_frameworks, a_pool_whose_queue_is_of_its_own_making_is_a_suspect)
{
    struct process *host = START(.argv = command_for("jboss", 2, false));
    json_t *finding = await_finding(follow_until(host, "suspect"), "suspect");
    assert_json_text(finding, "culprit.function", "Frameworks.handle");
    assert_json_int(finding, "pool.workers", 2);
}
