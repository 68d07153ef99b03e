// The 64-bit types are `long long`, and the fast ones are exact, because libcu++ declares the same names so.
#pragma once
#include <kernmill/limits.h>

#define __KERNMILL_INTEGERS(bits, type)                                                 \
    typedef signed type int##bits##_t, int_least##bits##_t, int_fast##bits##_t;         \
    typedef unsigned type uint##bits##_t, uint_least##bits##_t, uint_fast##bits##_t;    \
    namespace std {                                                                     \
    using ::int##bits##_t; using ::int_least##bits##_t; using ::int_fast##bits##_t;     \
    using ::uint##bits##_t; using ::uint_least##bits##_t; using ::uint_fast##bits##_t;  \
    }
__KERNMILL_INTEGERS(8, char)
__KERNMILL_INTEGERS(16, short)
__KERNMILL_INTEGERS(32, int)
__KERNMILL_INTEGERS(64, long long)

typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;
namespace std {
using ::intmax_t; using ::intptr_t; using ::uintmax_t; using ::uintptr_t;
}

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT_LEAST8_MIN SCHAR_MIN
#define INT_LEAST8_MAX SCHAR_MAX
#define UINT_LEAST8_MAX UCHAR_MAX
#define INT_FAST8_MIN SCHAR_MIN
#define INT_FAST8_MAX SCHAR_MAX
#define UINT_FAST8_MAX UCHAR_MAX
#define INT8_C(value) value
#define UINT8_C(value) value

#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT_LEAST16_MIN SHRT_MIN
#define INT_LEAST16_MAX SHRT_MAX
#define UINT_LEAST16_MAX USHRT_MAX
#define INT_FAST16_MIN SHRT_MIN
#define INT_FAST16_MAX SHRT_MAX
#define UINT_FAST16_MAX USHRT_MAX
#define INT16_C(value) value
#define UINT16_C(value) value

#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT_LEAST32_MIN INT_MIN
#define INT_LEAST32_MAX INT_MAX
#define UINT_LEAST32_MAX UINT_MAX
#define INT_FAST32_MIN INT_MIN
#define INT_FAST32_MAX INT_MAX
#define UINT_FAST32_MAX UINT_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##U

#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INT_LEAST64_MIN LLONG_MIN
#define INT_LEAST64_MAX LLONG_MAX
#define UINT_LEAST64_MAX ULLONG_MAX
#define INT_FAST64_MIN LLONG_MIN
#define INT_FAST64_MAX LLONG_MAX
#define UINT_FAST64_MAX ULLONG_MAX
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL

#define INTPTR_MIN LLONG_MIN
#define INTPTR_MAX LLONG_MAX
#define UINTPTR_MAX ULLONG_MAX
#define INTMAX_MIN LLONG_MIN
#define INTMAX_MAX LLONG_MAX
#define UINTMAX_MAX ULLONG_MAX
#define INTMAX_C(value) value##LL
#define UINTMAX_C(value) value##ULL

// These have the types of `ptrdiff_t` and `size_t`.
#ifdef __LP64__
#define PTRDIFF_MAX LONG_MAX
#define SIZE_MAX ULONG_MAX
#else
#define PTRDIFF_MAX LLONG_MAX
#define SIZE_MAX ULLONG_MAX
#endif
#define PTRDIFF_MIN (-PTRDIFF_MAX - 1)
