#include "capture/dryrun/sandbox.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/raw.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

enum {
    /* The stub ends a run at the first tick past its allowance. One that takes this much more than
     * the look has left has got the better of the stub, and is killed. */
    OVERDRAFT_US = 20000,
    METER_MS = 10,
    /* For a sandbox that gets no CPU at all, as when it is stopped. */
    PATIENCE_MS = 10000,
    HEADER_BYTES = offsetof(struct sandbox_report, result),
};

static int64_t now_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Charges the look with the CPU time that the sandbox has used, and that we have used for it. */
static void meter(struct sandbox *sandbox)
{
    int64_t own_us = now_ns(CLOCK_THREAD_CPUTIME_ID) / 1000;
    int64_t its_us = sandbox->process.pid ? now_ns(sandbox->process.clock) / 1000 : 0;
    sandbox->spent_us += own_us - sandbox->own_us + MAX(its_us - sandbox->its_us, 0);
    sandbox->own_us = own_us;
    sandbox->its_us = its_us;
}

static bool send_message(struct sandbox *sandbox, const void *message, size_t size)
{
    return send(sandbox->process.channel, message, size, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

/* 0 if it has ended, or must be ended. */
static size_t receive_report(struct sandbox *sandbox)
{
    struct pollfd channel = {sandbox->process.channel, POLLIN, 0};
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += METER_MS) {
        bool has_spoken = poll(&channel, 1, METER_MS) > 0;
        meter(sandbox);
        if (sandbox->spent_us > sandbox->budget_us + OVERDRAFT_US)
            break;
        if (has_spoken) {
            ssize_t size = recv(channel.fd, sandbox->report, sizeof *sandbox->report, MSG_DONTWAIT);
            return size < HEADER_BYTES ? 0 : size;
        }
    }
    return 0;
}

static bool answer_memory(struct sandbox *sandbox, uint64_t address)
{
    if (sandbox->copier.copied_bytes > 2 * SANDBOX_BYTES) /* pieces overlap, but not by half */
        return false;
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

/* A shortage passes, and so does being killed for one. Anything else that keeps a sandbox from
 * starting is the system's refusal. The stub exits with the number of the error that it met. */
static void note_end(struct sandbox *sandbox, bool was_ready)
{
    int status = sandbox_process_end(&sandbox->process);
    copier_forget(&sandbox->copier);
    int error = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    bool is_shortage = error ? error == EAGAIN || error == ENOMEM || error == EMFILE ||
                                   error == ENFILE || error == EPIPE
                             : WTERMSIG(status) == SIGKILL;
    if (error == EPERM || error == EACCES || (!was_ready && !is_shortage))
        fail(&sandbox->refusal, "%s", error ? strerror(error) : strsignal(WTERMSIG(status)));
    else if (is_shortage)
        sandbox->was_cut_short = true;
}

static bool start(struct sandbox *sandbox)
{
    if (sandbox->process.pid)
        return true;
    if (*sandbox->refusal.message)
        return false;
    if (!sandbox_process_start(&sandbox->process, !sandbox->is_awaited)) {
        if (errno == EPERM || errno == EACCES || errno == ENOSYS)
            fail(&sandbox->refusal, "%m");
        else
            sandbox->was_cut_short = true;
        return false;
    }
    sandbox->its_us = 0;
    if (!receive_report(sandbox)) {
        note_end(sandbox, false);
        return false;
    }
    target_memory_map(sandbox->copier.target, true);
    /* A core does not say what time it was. At the dawn of time, no delayed task is due. */
    bool is_live = target_is_live(sandbox->copier.target);
    sandbox->monotonic_ns = is_live ? now_ns(CLOCK_MONOTONIC) : 0;
    sandbox->realtime_ns = is_live ? now_ns(CLOCK_REALTIME) : 0;
    return true;
}

void sandbox_renew(struct sandbox *sandbox)
{
    sandbox_process_end(&sandbox->process);
    copier_forget(&sandbox->copier);
}

void sandbox_close(struct sandbox *sandbox)
{
    sandbox_renew(sandbox);
    free(sandbox->report);
    sandbox->report = NULL;
    sandbox->spent_us = 0;
    sandbox->was_cut_short = false;
}

void sandbox_reset(struct sandbox *sandbox)
{
    /* Pieces are never unmapped, so after a run through a long queue no other would find room. */
    if (sandbox->copier.copied_bytes > SANDBOX_BYTES / 3)
        sandbox_renew(sandbox);
    enum command_kind reset = COMMAND_RESET;
    if (sandbox->process.pid && !send_message(sandbox, &reset, sizeof reset))
        note_end(sandbox, true);
}

static bool is_sound(const struct run_result *result, size_t size)
{
    size_t fixed = offsetof(struct sandbox_report, result.effects);
    return size >= fixed && (size - fixed) / sizeof *result->effects == result->effect_count &&
           (unsigned)result->end < RUN_ENDS && (unsigned)result->wait <= GUEST_POLL;
}

static bool await_result(struct sandbox *sandbox)
{
    for (size_t size; (size = receive_report(sandbox));) {
        if (sandbox->report->kind == REPORT_DONE)
            return is_sound(&sandbox->report->result, size);
        if (!answer(sandbox))
            break;
    }
    return false;
}

static bool carry_out(struct sandbox *sandbox, struct sandbox_command *command, const void *bytes)
{
    if (sandbox->spent_us >= sandbox->budget_us) {
        sandbox->was_cut_short = true;
        return false;
    }
    if (!start(sandbox))
        return false;
    command->run.pid = target_inner_pid(sandbox->copier.target);
    command->run.monotonic_ns = sandbox->monotonic_ns;
    command->run.realtime_ns = sandbox->realtime_ns;
    if (send_message(sandbox, command, sizeof *command) &&
        (!bytes || send_message(sandbox, bytes, command->size)) && await_result(sandbox))
        return true;
    note_end(sandbox, true);
    return false;
}

static struct run_result *order(struct sandbox *sandbox, struct sandbox_command *command,
                                const void *bytes)
{
    if (!sandbox->report)
        sandbox->report = XNEW(struct sandbox_report);
    struct run_result *result = &sandbox->report->result;
    sandbox->own_us = now_ns(CLOCK_THREAD_CPUTIME_ID) / 1000;
    if (carry_out(sandbox, command, bytes)) {
        result->is_cut_short = false;
        return result;
    }
    meter(sandbox);
    memset(result, 0, offsetof(struct run_result, effects));
    result->end = RUN_CRASHED;
    result->is_cut_short = true;
    return result;
}

const struct run_result *sandbox_run(struct sandbox *sandbox, const struct run_request *request)
{
    struct sandbox_command command = {.kind = COMMAND_RUN, .run = *request};
    command.run.cpu_ms = MIN(request->cpu_ms, (sandbox->budget_us - sandbox->spent_us) / 1000);
    struct run_result *result = order(sandbox, &command, NULL);
    if (command.run.cpu_ms < request->cpu_ms && result->cpu_ms > command.run.cpu_ms)
        result->is_cut_short = sandbox->was_cut_short = true;
    return result;
}

bool sandbox_write(struct sandbox *sandbox, uint64_t address, const void *bytes, size_t size)
{
    struct sandbox_command command = {COMMAND_WRITE, .address = address, .size = size};
    return size && size <= PIECE_BYTES && order(sandbox, &command, bytes)->end == RUN_RETURNED;
}

bool sandbox_read(struct sandbox *sandbox, uint64_t address, void *bytes, size_t size)
{
    struct sandbox_command command = {COMMAND_READ, .address = address, .size = size};
    const struct run_result *result = order(sandbox, &command, NULL);
    if (result->end != RUN_RETURNED || size > result->effect_count * sizeof *result->effects)
        return false;
    memcpy(bytes, result->effects, size);
    return true;
}
