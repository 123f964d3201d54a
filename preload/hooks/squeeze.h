/* `poolwatch check --squeeze N` caps pools, to turn a hazard into a deadlock on demand. */
#pragma once

/* The count, or the cap if that is lower. A negative count is unlimited, and stays so. */
int squeezed(int count);
