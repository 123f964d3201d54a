/* Is an assembly the program's own? Publishing copies NuGet's assemblies beside the program's, so
 * only the APP.deps.json in that folder tells them apart. */
#pragma once

#include "capture/stacks/ownership.h"
#include "capture/target/target.h"

/* ORIGIN_UNDECLARED if no manifest lists it. */
enum declared_origin manifest_origin(struct target *target, const char *assembly_path);
