// NVRTC has `memcpy` and `memset` built in. The rest are templates, so that a source's own functions of these names win.
#pragma once
#include <kernmill/stddef.h>

template <class = void> __device__ int memcmp(const void *__a, const void *__b, size_t __len) {
    for (size_t __k = 0; __k < __len; ++__k)
        if (int __gap = ((const unsigned char *)__a)[__k] - ((const unsigned char *)__b)[__k]) return __gap;
    return 0;
}
template <class = void> __device__ void *memmove(void *__to, const void *__from, size_t __len) {
    for (size_t __k = 0; __k < __len; ++__k) {
        const size_t __at = __to < __from ? __k : __len - 1 - __k;
        ((char *)__to)[__at] = ((const char *)__from)[__at];
    }
    return __to;
}
template <class = void> __device__ size_t strlen(const char *__text) {
    size_t __len = 0;
    while (__text[__len]) ++__len;
    return __len;
}
template <class = void> __device__ int strncmp(const char *__a, const char *__b, size_t __most) {
    for (; __most; --__most, ++__a, ++__b)
        if (*__a != *__b || !*__a) return (unsigned char)*__a - (unsigned char)*__b;
    return 0;
}
template <class = void> __device__ int strcmp(const char *__a, const char *__b) { return strncmp(__a, __b, ~size_t(0)); }

namespace std {
using ::memcmp; using ::memcpy; using ::memmove; using ::memset; using ::strcmp; using ::strlen; using ::strncmp;
}
