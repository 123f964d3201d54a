/* The requests that wait for libuv's pool. They hang from static lists, which are found by their
 * shape, so that a stripped library reads as well as any. */
#pragma once

#include "target/target.h"

struct address_range {
    uint64_t start, end;
};

/* The loaded file that holds libuv. */
struct uv_image {
    uint64_t bias;
    struct address_range code, statics;
};

bool uv_image_read(struct target *target, uint64_t header_address, struct uv_image *image);

enum { UV_LISTS_LIMIT = 256 };

/* Static lists of any kind. The pool's are among them once it has started. */
struct uv_lists {
    uint64_t heads[UV_LISTS_LIMIT];
    size_t count;
};

void uv_lists_find(struct target *target, const struct uv_image *image, struct uv_lists *lists);

enum uv_request_kind {
    UV_REQUEST_OTHER,
    UV_REQUEST_LOOKUP, /* getaddrinfo or getnameinfo: "slow I/O", which gets half of the pool */
    UV_REQUEST_OPEN,
    UV_REQUEST_READ,
    UV_REQUEST_WRITE,
};

struct uv_request {
    enum uv_request_kind kind;
    int fd, open_flags;
    uint64_t path;
    struct uv_request *next;
};

struct uv_queue {
    struct uv_request *requests;
    int64_t count, lookups;
    uint64_t front; /* changes when the first request of a list is taken */
};

/* Reads at most `limit` requests. */
struct uv_queue uv_queue_read(struct target *target, struct arena *arena,
                              const struct uv_image *image, const struct uv_lists *lists,
                              int64_t limit);
