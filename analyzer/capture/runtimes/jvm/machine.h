/* All that differs between HotSpot's ports, from its frame_CPU.hpp and zAddress_CPU.hpp. */
#pragma once

#include "capture/target/architecture.h"

/* The first two are in words from a frame pointer: where an interpreted frame points to its
 * variables, from JDK 9; and where the frame by which the JVM called Java points to its record.
 *
 * Generational ZGC marks a reference's colour by one bit of four. Either that bit alone is set, and
 * the address begins just above it; or it alone is clear, and the address begins above all four. */
#ifdef __aarch64__
enum { JAVA_LOCALS = -8, JAVA_CALL_WRAPPER = -8, ZGC_COLOUR_IS_CLEAR = true };
#else
enum { JAVA_LOCALS = -7, JAVA_CALL_WRAPPER = -6, ZGC_COLOUR_IS_CLEAR = false };
#endif
