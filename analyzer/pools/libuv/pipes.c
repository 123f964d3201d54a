#include "pools/libuv/pipes.h"

#include "base/hash.h"
#include "threads/syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <uthash.h>
#include <utlist.h>

enum side { READER, WRITER };

/* A pipe's end that a queued request would open or use. */
struct end {
    uint64_t key;
    UT_hash_handle hh;
};

static uint64_t key_of_path(const char *path, enum side side)
{
    return hash_number(hash_text(HASH_SEED, path), side);
}

static uint64_t key_of_inode(uint64_t inode, enum side side)
{
    return hash_number(hash_number(HASH_SEED, inode), side);
}

static bool has_end(struct end *ends, uint64_t key)
{
    struct end *end;
    HASH_FIND(hh, ends, &key, sizeof key, end);
    return end;
}

static void add_end(struct look_context *look, struct end **ends, uint64_t key)
{
    if (has_end(*ends, key))
        return;
    struct end *end = ARENA_NEW(&look->snapshot->arena, struct end);
    end->key = key;
    HASH_ADD(hh, *ends, key, sizeof key, end);
}

static bool describe_pipe(struct look_context *look, int fd, struct descriptor *pipe)
{
    return target_describe_fd(look->target, fd, pipe) && pipe->kind == DESCRIPTOR_PIPE;
}

static void add_request(struct look_context *look, struct end **ends,
                        const struct uv_request *request, bool workers_use_pipes)
{
    char path[PATH_MAX];
    struct descriptor pipe;
    if (request->kind == UV_REQUEST_OPEN &&
        target_read_text(look->target, request->path, path, sizeof path)) {
        if ((request->open_flags & O_ACCMODE) != O_WRONLY)
            add_end(look, ends, key_of_path(path, READER));
        if ((request->open_flags & O_ACCMODE) != O_RDONLY)
            add_end(look, ends, key_of_path(path, WRITER));
    }
    bool writes = request->kind == UV_REQUEST_WRITE;
    if (workers_use_pipes && (writes || request->kind == UV_REQUEST_READ) &&
        describe_pipe(look, request->fd, &pipe))
        add_end(look, ends, key_of_inode(pipe.inode, writes ? WRITER : READER));
}

static bool moves_data(const struct thread *worker)
{
    return worker->wait.kind == WAIT_READ || worker->wait.kind == WAIT_WRITE;
}

/* That the path is a FIFO is not checked: asking a hung file system would hang the asker. */
static bool is_waiting_for(struct look_context *look, struct end *ends, const struct thread *worker)
{
    char path[PATH_MAX];
    uint64_t opening = syscall_path(worker);
    if (opening && target_read_text(look->target, opening, path, sizeof path)) {
        uint64_t flags = worker->kernel.arguments[worker->kernel.syscall == SYS_openat ? 2 : 1];
        return (flags & O_ACCMODE) != O_RDWR &&
               has_end(ends, key_of_path(path, (flags & O_ACCMODE) == O_RDONLY ? WRITER : READER));
    }
    struct descriptor pipe;
    enum side other = worker->wait.kind == WAIT_READ ? WRITER : READER;
    return moves_data(worker) && describe_pipe(look, worker->wait.fd, &pipe) &&
           (has_end(ends, key_of_inode(pipe.inode, other)) ||
            has_end(ends, key_of_path(pipe.label, other)));
}

void uv_match_pipe_ends(struct look_context *look, struct pool *pool, const struct uv_queue *queue)
{
    bool workers_use_pipes = false;
    struct thread *worker;
    DL_FOREACH(pool->workers, worker)
        workers_use_pipes |= moves_data(worker);

    struct end *ends = NULL;
    const struct uv_request *request;
    LL_FOREACH(queue->requests, request)
        add_request(look, &ends, request, workers_use_pipes);
    DL_FOREACH(pool->workers, worker) {
        if (!is_waiting_for(look, ends, worker))
            continue;
        worker->wait.need = need_pool(look->snapshot, pool,
                                      "a queued request is the other end of each worker's pipe");
        worker->wait.advice = "open the pipe with O_NONBLOCK and use it as a stream (net.Socket)";
    }
    HASH_CLEAR(hh, ends);
}
