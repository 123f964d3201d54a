/* Access to a host's record. Everything is copied out, so that it cannot change once checked. */
#pragma once

#include "capture/target/target.h"
#include "record/layout.h"

struct reader;

/* From the memfd that a host has sent, which stays the caller's. */
struct reader *reader_map(int fd, struct error *error);
/* From the target's memory. NULL if it has no record that this version can read. */
struct reader *reader_find(struct target *target);
void reader_close(struct reader *reader);

/* As of the last refresh, and within bounds. */
const struct record_header *reader_header(const struct reader *reader);
bool reader_refresh(struct reader *reader);

/* Zeroes `buffer` if the bytes cannot be read. */
void reader_copy(struct reader *reader, size_t offset, void *buffer, size_t size);
#define READ_RECORD(reader, member, buffer) \
    reader_copy(reader, offsetof(struct record, member), buffer, sizeof *(buffer))

/* Hands a latch back to the host, if the record is ours to write. */
void reader_free_latch(struct reader *reader, int latch);
