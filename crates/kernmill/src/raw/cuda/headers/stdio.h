// A kernel has only `printf`, which NVRTC has built in.
#pragma once
#include <kernmill/stddef.h>

#define EOF (-1)
typedef struct _IO_FILE FILE;
namespace std {
using ::FILE; using ::printf;
}
