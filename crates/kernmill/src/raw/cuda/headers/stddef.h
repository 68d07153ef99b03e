// NVRTC has `size_t`, `ptrdiff_t` and `NULL` built in. Every other header here starts with this one.
#pragma once

// libcu++ defines many of the same macros, with the same values in other spellings.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1105
#pragma nv_diag_suppress 47
#else
#pragma diag_suppress 47
#endif

#define offsetof(type, member) ((::size_t)__INTADDR__(&((type *)0)->member))

// What the C++ headers say of a function that C++11 could not evaluate as it compiles.
#if __cplusplus >= 201402L
#define __KERNMILL_CONSTEXPR __device__ constexpr
#else
#define __KERNMILL_CONSTEXPR __device__ inline
#endif

namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
#if __cplusplus >= 201703L
enum class byte : unsigned char {};
#endif
}
