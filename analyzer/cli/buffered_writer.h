/* Writes to a descriptor without waiting long for its reader and without changing its flags, which
 * a host may share. What cannot be written yet is kept, up to a limit, and goes out in order. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { WRITER_LAST_PATIENCE_MS = 2000 };

struct buffered_writer {
    int fd; /* not owned */
    char *backlog;
    size_t backlog_size;
};

/* These two return true once all is written. Otherwise errno says why: EAGAIN for a slow reader,
 * ENOBUFS if the text had to be dropped. */

/* With one write(), if the descriptor will take it. */
bool writer_write(struct buffered_writer *writer, const char *text);
/* Gives up when nothing has moved for `patience_ms`. */
bool writer_flush(struct buffered_writer *writer, int patience_ms);

/* Drops the backlog. */
void writer_deinit(struct buffered_writer *writer);

/* write(), but it fails with EINTR rather than block for long. */
ssize_t write_briefly(int fd, const char *bytes, size_t size);
