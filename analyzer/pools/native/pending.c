#include "pools/native/pending.h"

int64_t pending_on(struct target *target, int fd)
{
    struct descriptor descriptor;
    if (fd < 0 || !target_describe_fd(target, fd, &descriptor) || descriptor.pending < 0)
        return QUEUE_UNKNOWN;
    switch (descriptor.kind) {
    case DESCRIPTOR_LISTENER:
    case DESCRIPTOR_EVENTFD:
        return descriptor.pending;
    case DESCRIPTOR_PIPE:
        return descriptor.pending > 0; /* bytes, of tasks whose size is not known */
    default:
        return QUEUE_UNKNOWN;
    }
}

int64_t permits_of(struct target *target, uint64_t semaphore)
{
    int32_t value;
    return target_read(target, semaphore, &value, sizeof value) && value >= 0 ? value
                                                                              : QUEUE_UNKNOWN;
}
