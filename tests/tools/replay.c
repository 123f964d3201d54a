/* Judges a recording again, and prints what the judge made of each round. With --waiters, it also
 * prints every thread and coroutine that is not idle, and every link. */
#include "base/macros.h"
#include "judge/graph.h"
#include "judge/judge.h"
#include "tell/scratch.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"
#include "watch/recording.h"

#include <inttypes.h>
#include <string.h>

struct player {
    struct clocks clocks;
    bool shows_waiters;
};

static const char *say_if(bool holds, const char *text)
{
    return holds ? text : "";
}

static const char *say_stuck(const struct node *node)
{
    return is_stuck(node, TRUST_PROOF) ? ", proven stuck"
                                       : say_if(is_stuck(node, TRUST_INFERENCE), ", stuck");
}

static void print_queue(const struct queue *queue)
{
    static const char *const kinds[] = {"pool", "resource", "front", "crowd", "relay"};
    const struct timing *timing = &queue->timing;
    if (queue->kind == QUEUE_RELAY && !queue->node.needs)
        return;
    printf("  %d %s \"%s\": %zu members, %zu blocked, %zu idle, %zu unknown; backlog %" PRId64
           "; ms stalled %" PRId64 ", starved %" PRId64 ", behind %" PRId64 ", delay %" PRId64
           "%s%s%s%s\n",
           queue->host->facts->pid, kinds[queue->kind],
           queue->pool ? queue->pool->name : queue->resource->name, queue->count,
           queue_members_that_are(queue, ACTIVITY_BLOCKED),
           queue_members_that_are(queue, ACTIVITY_IDLE),
           queue_members_that_are(queue, ACTIVITY_UNKNOWN), timing->backlog,
           timing->stalled ? timing->stalled_ms : -1, timing->starved_ms, timing->behind_ms,
           timing->load.delay_ms, say_if(timing->backlog_persists, ", persists"),
           say_if(timing->backlog_drains, ", drains"),
           say_if(queue->pool && queue->pool->tentative, ", tentative"), say_stuck(&queue->node));
    if (queue->pool && queue->pool->doubt)
        printf("      doubt: %s\n", queue->pool->doubt);
    if (queue->diagnosis.is_sick)
        printf("      %s: %s\n", kind_names[queue->diagnosis.kind],
               queue->diagnosis.inferred_from ?: "proven");
}

static void print_service(const struct service *service)
{
    static const char *const complaints[] = {
        "none",          "unread",  "behind workers", "behind connections",
        "behind helper", "growing", "giving up",      "turned away"};
    const struct waiting_clients *total = &service->total;
    printf("  %d clients: %d unread, %d unanswered (%d set aside), %d unsure, %" PRIu64
           " answers; complaint %s for %" PRId64 " ms\n",
           (*service->hosts)->facts->pid, total->unread, total->unanswered, total->set_aside,
           total->unsure, total->answers, complaints[service->complaint], service->complaint_ms);
}

static void print_links(const struct snapshot *snapshot)
{
    for (const struct link *link = snapshot->links; link; link = link->next)
        printf("    %d link to %s, in process %d%s%s, for %" PRId64 " ms\n", snapshot->pid,
               link->label ?: "a child", link->peer_count ? *link->peers : -1,
               say_if(link->is_unread, ", unread"), say_if(link->is_quiet, ", quiet"),
               link->waited_ms);
}

static void print_waiter(struct arena *arena, const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    const struct wait *wait = &thread->wait;
    printf("    %d/%d %s, %s%s%s%s%s, still for %" PRId64 " ms%s, in %s; %s\n",
           waiter->host->facts->pid, thread->tid, activity_names[waiter->activity],
           wait_names[wait->kind], say_if(wait->expires, ", expires"),
           say_if(wait->repeats, ", repeats"), say_if(wait->need, ", has a need"),
           say_if(wait->link, ", has a link"), waiter->still_ms, say_stuck(&waiter->node),
           say_site(arena, thread->stack), thread->why ?: "");
}

static void take_round(void *context, struct round *round, struct snapshot *snapshots)
{
    struct player *player = context;
    SCRATCH(arena);
    struct verdict verdict;
    judge_round(&verdict, arena, &player->clocks, round);
    const struct scene *scene = &verdict.scene;
    printf("%" PRId64 " ms: %s%s%s\n", round->now_ms, say_count(arena, round->count, "process"),
           say_if(round->is_complete, ", for a report"),
           say_if(verdict.outlook.is_undecided, ", undecided"));
    FOR_EACH(snapshot, snapshots, round->count)
        if (snapshot->doubt)
            printf("  %d doubt: %s\n", snapshot->pid, snapshot->doubt);
    for (const struct service *service = scene->services; service; service = service->next)
        print_service(service);
    for (const struct queue *queue = scene->queues; queue; queue = queue->next)
        print_queue(queue);
    FOR_EACH_WAITER(waiter, scene)
        if (player->shows_waiters && waiter->activity != ACTIVITY_IDLE)
            print_waiter(arena, waiter);
    FOR_EACH(snapshot, snapshots, player->shows_waiters ? round->count : 0)
        print_links(snapshot);
    for (const struct finding *finding = scene->findings; finding; finding = finding->next)
        printf("  => %s: %s\n", kind_names[finding->kind], say_headline(arena, finding));
    verdict_deinit(&verdict);
}

int main(int argc, char **argv)
{
    struct player player = {.shows_waiters = argc == 3 && strcmp(argv[1], "--waiters") == 0};
    struct error error = {"usage: replay [--waiters] RECORDING"};
    const char *path = argv[argc - 1];
    FILE *in = argc == 2 + player.shows_waiters ? fopen(path, "re") : NULL;
    bool is_whole = in && recording_play(in, path, take_round, &player, &error);
    if (!is_whole)
        fprintf(stderr, "%s\n", error.message);
    if (in)
        fclose(in);
    clocks_deinit(&player.clocks);
    return !is_whole;
}
