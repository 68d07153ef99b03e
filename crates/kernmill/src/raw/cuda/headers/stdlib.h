#pragma once
#include <kernmill/stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
// Kernels use it to scale what the host's `rand` gave. Only Windows has a `long` of 32 bits.
#ifdef __LP64__
#define RAND_MAX 2147483647
#else
#define RAND_MAX 32767
#endif

namespace std {
using ::abs; using ::free; using ::labs; using ::llabs; using ::malloc;
}
