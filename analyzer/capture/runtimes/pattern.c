#include "capture/runtimes/pattern.h"

#include "base/hash.h"

#include <fnmatch.h>

/* fnmatch() takes microseconds for a choice, and every look asks the same of the same names. */
bool matches(const char *text, const char *pattern)
{
    enum { REMEMBERED = 4096 };
    static _Thread_local uint64_t answers[REMEMBERED]; /* a hash, with the answer in its last bit */
    if (!text || strncmp(text, pattern, strcspn(pattern, "*?[\\@+!")) != 0)
        return false;
    uint64_t hash = hash_text(hash_text(HASH_SEED, text), pattern),
             *answer = &answers[hash % REMEMBERED];
    if (*answer >> 1 != hash >> 1)
        *answer = (hash & ~UINT64_C(1)) | (fnmatch(pattern, text, FNM_EXTMATCH) == 0);
    return *answer & 1;
}
