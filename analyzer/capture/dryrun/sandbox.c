#include "capture/dryrun/sandbox.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/raw.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    /* A run limits its own CPU time. This is for a guest that has got the better of the stub. */
    PATIENCE_MS = 10000,
    MOST_QUESTIONS = 4 * MOST_WATCHES + 2 * SANDBOX_BYTES / PAGE_BYTES,
    MESSAGE_COST_US = 100,
    HEADER_BYTES = offsetof(struct sandbox_report, result),
};

static bool send_message(struct sandbox *sandbox, const void *message, size_t size)
{
    sandbox->spent_us += MESSAGE_COST_US;
    return send(sandbox->process.channel, message, size, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

/* 0 if it has ended or is overdue. */
static size_t receive_report(struct sandbox *sandbox, int64_t deadline_ms)
{
    struct pollfd channel = {sandbox->process.channel, POLLIN, 0};
    if (TEMP_FAILURE_RETRY(poll(&channel, 1, (int)MAX(deadline_ms - monotonic_ms(), 0))) <= 0)
        return 0;
    ssize_t size = recv(channel.fd, sandbox->report, sizeof *sandbox->report, MSG_DONTWAIT);
    return size < HEADER_BYTES ? 0 : size;
}

static bool answer_memory(struct sandbox *sandbox, uint64_t address)
{
    SCOPED_FREE struct pieces *pieces = XNEW(struct pieces);
    size_t size = copier_copy(&sandbox->copier, address, pieces);
    return send_message(sandbox, pieces, size);
}

static enum guest_descriptor_kind guest_kind(enum descriptor_kind kind)
{
    static const enum guest_descriptor_kind kinds[] = {
        [DESCRIPTOR_FILE] = GUEST_FILE,         [DESCRIPTOR_PIPE] = GUEST_PIPE,
        [DESCRIPTOR_EVENTFD] = GUEST_EVENTFD,   [DESCRIPTOR_SOCKET] = GUEST_SOCKET,
        [DESCRIPTOR_LISTENER] = GUEST_LISTENER,
    };
    return kinds[kind];
}

static bool answer_descriptor(struct sandbox *sandbox, int fd)
{
    SCOPED_FREE struct guest_descriptor *copy = XCNEW(struct guest_descriptor);
    struct descriptor descriptor;
    struct descriptor_state state = {0};
    if (target_describe_fd(sandbox->copier.target, fd, &descriptor)) {
        bool is_pipe = descriptor.kind == DESCRIPTOR_PIPE;
        size_t wanted = is_pipe && descriptor.pending > 0 ? sizeof copy->bytes : 0;
        state = target_peek_fd(sandbox->copier.target, fd, copy->bytes, wanted);
        copy->kind = guest_kind(descriptor.kind);
        copy->nonblocking = state.nonblocking;
        copy->semaphore = state.semaphore;
        copy->inode = descriptor.inode;
        copy->pending = is_pipe ? state.size : (uint64_t)MAX(descriptor.pending, 0);
    }
    return send_message(sandbox, copy, offsetof(struct guest_descriptor, bytes) + state.size);
}

/* A run can make a pipe or an eventfd readable, but not a socket. The answer ends in a spare byte,
 * as an empty message would mean that the channel is closed. */
static bool answer_watches(struct sandbox *sandbox, int fd)
{
    SCOPED_FREE struct epoll_watch *watches = XNEWVEC(struct epoll_watch, MOST_WATCHES);
    SCOPED_FREE struct guest_watch *kept = XCNEWVEC(struct guest_watch, MOST_WATCHES);
    size_t count = target_epoll_watches(sandbox->copier.target, fd, watches, MOST_WATCHES - 1),
           used = 0;
    FOR_EACH(watch, watches, count) {
        struct descriptor member;
        if (target_describe_fd(sandbox->copier.target, watch->fd, &member) &&
            (member.pending > 0 || member.kind == DESCRIPTOR_PIPE ||
             member.kind == DESCRIPTOR_EVENTFD))
            kept[used++] = (struct guest_watch){watch->data, watch->fd, watch->events};
    }
    return send_message(sandbox, kept, used * sizeof *kept + 1);
}

static bool answer(struct sandbox *sandbox)
{
    uint64_t subject = sandbox->report->subject;
    switch (sandbox->report->kind) {
    case REPORT_NEEDS_MEMORY:
        return answer_memory(sandbox, subject);
    case REPORT_NEEDS_DESCRIPTOR:
        return answer_descriptor(sandbox, (int)subject);
    case REPORT_NEEDS_WATCHES:
        return answer_watches(sandbox, (int)subject);
    default:
        return false;
    }
}

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* The stub exits with the number of the error that it met. */
static void explain_end(struct sandbox *sandbox, bool was_ready)
{
    int status = sandbox_process_end(&sandbox->process);
    if (WIFEXITED(status) &&
        (!was_ready || WEXITSTATUS(status) == EPERM || WEXITSTATUS(status) == EACCES))
        fail(&sandbox->refusal, "%s", strerror(WEXITSTATUS(status)));
    else if (!was_ready)
        fail(&sandbox->refusal, "%s", strsignal(WTERMSIG(status)));
}

static bool start(struct sandbox *sandbox)
{
    if (sandbox->process.pid)
        return true;
    if (*sandbox->refusal.message || !sandbox_process_start(&sandbox->process, &sandbox->refusal))
        return false;
    if (!receive_report(sandbox, monotonic_ms() + PATIENCE_MS)) {
        explain_end(sandbox, false);
        return false;
    }
    target_memory_map(sandbox->copier.target, true);
    /* A core does not say what time it was. At the dawn of time, no delayed task is due. */
    bool is_live = target_is_live(sandbox->copier.target);
    sandbox->monotonic_ns = is_live ? now_ns(CLOCK_MONOTONIC) : 0;
    sandbox->realtime_ns = is_live ? now_ns(CLOCK_REALTIME) : 0;
    return true;
}

void sandbox_close(struct sandbox *sandbox)
{
    sandbox_process_end(&sandbox->process);
    free(sandbox->report);
    sandbox->report = NULL;
    sandbox->spent_us = 0;
    copier_forget(&sandbox->copier);
}

void sandbox_reset(struct sandbox *sandbox)
{
    enum command_kind reset = COMMAND_RESET;
    if (sandbox->process.pid && !send_message(sandbox, &reset, sizeof reset))
        explain_end(sandbox, true);
}

static bool is_sound(const struct run_result *result, size_t size)
{
    size_t fixed = offsetof(struct sandbox_report, result.effects);
    return size >= fixed && (size - fixed) / sizeof *result->effects == result->effect_count &&
           (unsigned)result->end < RUN_ENDS && (unsigned)result->wait <= GUEST_POLL;
}

static bool await_result(struct sandbox *sandbox)
{
    int64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    for (int questions = 0; questions < MOST_QUESTIONS; questions++) {
        size_t size = receive_report(sandbox, deadline_ms);
        if (size && sandbox->report->kind == REPORT_DONE)
            return is_sound(&sandbox->report->result, size);
        if (!size || !answer(sandbox))
            break;
    }
    return false;
}

const struct run_result *sandbox_run(struct sandbox *sandbox, const struct run_request *request)
{
    if (!sandbox->report)
        sandbox->report = XNEW(struct sandbox_report);
    struct run_result *result = &sandbox->report->result;
    if (start(sandbox)) {
        struct sandbox_command command = {COMMAND_RUN, *request};
        command.run.pid = target_inner_pid(sandbox->copier.target);
        command.run.monotonic_ns = sandbox->monotonic_ns;
        command.run.realtime_ns = sandbox->realtime_ns;
        if (send_message(sandbox, &command, sizeof command) && await_result(sandbox)) {
            sandbox->spent_us += MIN(result->cpu_ms, request->cpu_ms) * INT64_C(1000);
            return result;
        }
        sandbox->spent_us += request->cpu_ms * INT64_C(1000);
        explain_end(sandbox, true);
    }
    memset(result, 0, offsetof(struct run_result, effects));
    result->end = RUN_CRASHED;
    return result;
}
