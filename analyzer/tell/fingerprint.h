/* A name for the bug rather than for one sighting of it. It survives rebuilds, address
 * randomisation, moved lines, renumbered lambdas, other thread counts and a stronger kind. */
#pragma once

#include "judge/finding.h"

struct fingerprint {
    char text[sizeof "7c1e9a42"];
};

struct fingerprint fingerprint_of(const struct finding *finding);
