/* libdw inflates every compressed section whole, which for a large program is most of a gigabyte.
 * It reads little of that. So a large section is given to it as memory that raises SIGBUS, and each
 * block is inflated when it is touched, and dropped again when enough others have been. */
#pragma once

#include <libelf.h>
#include <stdbool.h>

struct inflater;

/* Makes the file's large compressed sections seem plain, until the list that it gives is closed. */
struct inflater *inflaters_open(Elf *elf);
void inflaters_close(struct inflater *list);

/* For the handler of SIGBUS. False if the address is in no such section. */
bool inflaters_fill(const void *address);
