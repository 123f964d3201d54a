#include "example_finding.h"

#include "base/scoped.h"

#include <criterion/criterion.h>
#include <jansson.h>
#include <utlist.h>

static pid_t next_tid = 101;

struct arena *example_arena(void)
{
    static struct arena arena, *ready;
    if (!ready)
        arena_init(ready = &arena);
    return ready;
}

const struct stack *example_stack(const struct frame *frames, size_t depth)
{
    struct stack *stack = ARENA_NEW(example_arena(), struct stack);
    struct frame *copy = ARENA_ARRAY(example_arena(), struct frame, depth);
    *stack = (struct stack){memcpy(copy, frames, depth * sizeof *frames), depth};
    return stack;
}

struct party *example_party(struct finding *finding, const char *name, enum role role)
{
    struct party *party = ARENA_NEW(example_arena(), struct party);
    *party = (struct party){.role = role,
                            .is_pool = true,
                            .name = name,
                            .queued = QUEUE_UNKNOWN,
                            .load = {-1, -1, -1, -1, false}};
    party->id = finding->parties ? finding->parties->prev->id + 1 : 1;
    DL_APPEND(finding->parties, party);
    return party;
}

struct waiters *example_waiters(struct party *party, size_t count, const struct stack *stack)
{
    struct waiters *waiters = ARENA_NEW(example_arena(), struct waiters);
    *waiters = (struct waiters){
        .count = count, .activity = ACTIVITY_BLOCKED, .wait = WAIT_CONDVAR, .stack = stack};
    waiters->tids = ARENA_ARRAY(example_arena(), pid_t, count);
    FOR_EACH(tid, waiters->tids, count)
        *tid = next_tid++;
    party->workers += (int)count;
    party->blocked += (int)count;
    DL_APPEND(party->waiters, waiters);
    return waiters;
}

#define OR(usual) (text ? text : (usual))

static struct frame frame_with(const char *text, const char *function, int line)
{
    return (struct frame){.function = OR(function),
                          .file = OR("/src/svc.c"),
                          .line = line,
                          .module = OR("/bin/svc"),
                          .build_id = OR("0badc0de"),
                          .offset = 0x1000 + line};
}

static void add_cause(struct finding *finding, const char *text)
{
    struct party *pool = example_party(finding, OR("render"), ROLE_CAUSE);
    struct frame render = frame_with(text, "render_page", 16), run = frame_with(text, "run_job", 8);
    render.inlined = run.guessed = true;
    struct waiters *waiters = example_waiters(
        pool, 8,
        STACK(LIBRARY("syscall", "/lib/libc.so.6"), LIBRARY("g_cond_wait", "/lib/libglib.so"),
              render, run, LIBRARY("start_thread", "/lib/libc.so.6")));
    waiters->name = OR("worker");
    waiters->awaits = AWAITS_OWN_POOL;
    waiters->awaited_name = pool->name;
    waiters->awaited_id = pool->id;
    waiters->detail = waiters->advice = pool->stopgap = text;

    struct awaited_task *task = ARENA_NEW(example_arena(), struct awaited_task);
    task->waiter = waiters->tids[0];
    task->task = (struct task){12, OR("scale"), STACK(frame_with(text, "render_page", 15))};
    DL_APPEND(waiters->tasks, task);

    struct origin *origin = ARENA_NEW(example_arena(), struct origin);
    *origin = (struct origin){STACK(frame_with(text, "handle_thumb", 19)), .count = 64};
    DL_APPEND(pool->origins, origin);
    pool->library = OR("GThreadPool");
    pool->created_at = STACK(frame_with(text, "main", 23));
    pool->max_workers = pool->self_waiting = 8;
    pool->queued = 64;
    pool->tasks_started = 500;
    pool->stalled_ms = 2000;
    pool->longest_block_ms = 3400;
}

struct finding *example_finding_with(const char *text)
{
    static struct moment timeline[] = {
        {3000, 8, 1, QUEUE_UNKNOWN}, {2000, 8, 8, 10}, {0, 8, 8, 64}};
    struct finding *finding = ARENA_NEW(example_arena(), struct finding);
    *finding = (struct finding){.kind = FINDING_DEADLOCK,
                                .cause = CAUSE_SELF,
                                .inferred_from = OR("each worker submitted just before it blocked"),
                                .unix_ms = 1741529159250,
                                .pid = 100,
                                .program = OR("thumbd"),
                                .timeline = timeline,
                                .moments = COUNT_OF(timeline)};
    next_tid = finding->pid + 1;
    add_cause(finding, text);

    struct waiters *victims = example_waiters(example_party(finding, OR("http"), ROLE_VICTIM), 64,
                                              STACK(frame_with(text, "handle_thumb", 20)));
    victims->awaits = AWAITS_OTHER_POOL;
    victims->awaited_name = finding->parties->name;
    victims->awaited_id = finding->parties->id;

    struct caveat *caveat = ARENA_NEW(example_arena(), struct caveat);
    caveat->text = OR("one library has no symbols");
    DL_APPEND(finding->caveats, caveat);
    return finding;
}

struct finding *example_finding(void)
{
    return example_finding_with(NULL);
}

static struct finding *new_finding(enum finding_kind kind, enum cause cause)
{
    struct finding *finding = ARENA_NEW(example_arena(), struct finding);
    *finding = (struct finding){kind, cause, .pid = 100, .program = "thumbd"};
    next_tid = finding->pid + 1;
    return finding;
}

static void add_site(struct party *party, const struct stack *stack, double share)
{
    struct blocked_site *site = ARENA_NEW(example_arena(), struct blocked_site);
    *site = (struct blocked_site){stack, WAIT_READ, .share = share};
    DL_APPEND(party->sites, site);
}

struct finding *example_saturation(void)
{
    struct finding *finding = new_finding(FINDING_SATURATION, CAUSE_BLOCKED);
    finding->inferred_from = "the backlog is not draining";
    struct party *pool = example_party(finding, "http", ROLE_CAUSE);
    const struct stack *query = STACK(LIBRARY("PQexec", "/lib/libpq.so"), USER("query", 40));
    example_waiters(pool, 16, query)->wait = WAIT_READ;
    add_site(pool, query, 0.5);
    add_site(pool, STACK(LIBRARY("PQconnectdb", "/lib/libpq.so"), USER("query", 40)), 0.3);
    add_site(pool, STACK(USER("log_request", 70)), 0.2);
    pool->queued = 50;
    pool->stalled_ms = 5000;
    pool->load = (struct load){6200, 25, 8, 0.98, false};
    struct waiting_clients *clients = ARENA_NEW(example_arena(), struct waiting_clients);
    *clients = (struct waiting_clients){"port 8080", .unread = 21, .unanswered = 16,
                                        .longest_unread_ms = 6000, .longest_unanswered_ms = 9800};
    DL_APPEND(finding->clients, clients);
    return finding;
}

struct finding *example_exhaustion(void)
{
    struct finding *finding = new_finding(FINDING_DEADLOCK, CAUSE_RESOURCE);
    struct party *db = example_party(finding, "db", ROLE_CAUSE);
    db->is_pool = false;
    db->is_resource = true;
    db->max_workers = 4;
    db->queued = 16;
    struct waiters *groups[2];
    groups[0] = example_waiters(db, 4, STACK(USER("audit", 31)));
    groups[1] =
        example_waiters(example_party(finding, "http", ROLE_VICTIM), 12, STACK(USER("order", 22)));
    groups[0]->holds = true;
    FOR_EACH(group, groups, COUNT_OF(groups)) {
        (*group)->awaits = AWAITS_RESOURCE;
        (*group)->awaited_name = db->name;
        (*group)->awaited_id = db->id;
    }
    return finding;
}

static char *captured;
static size_t captured_size;

FILE *example_capture(void)
{
    return open_memstream(&captured, &captured_size);
}

const char *example_captured(FILE *out)
{
    fclose(out);
    SCOPED_FREE char *text = captured;
    return arena_strdup(example_arena(), text);
}

FILE *example_input(const char *bytes, size_t size)
{
    return size ? fmemopen((void *)bytes, size, "r") : fopen("/dev/null", "r");
}

void assert_plain_text(const char *text)
{
    json_auto_t *valid = json_string(text);
    cr_assert_not_null(valid, "not UTF-8: %s", text);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < ' ' && *at != '\n') || *at == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0))
            cr_assert_fail("control character %#x in: %s", *at, text);
}
