// POSIX's <sys/types.h>.
#pragma once
#include <kernmill/stdint.h>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ptrdiff_t ssize_t;
