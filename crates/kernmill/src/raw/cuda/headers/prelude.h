// What nvcc includes before every source.
#pragma once
#include <kernmill/limits.h>
#include <kernmill/math.h>
#include <kernmill/stdlib.h>
#include <kernmill/string.h>
#include <kernmill/types.h>
#include <kernmill/utility>
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#endif
