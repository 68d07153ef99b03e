// NVRTC has the functions built in, for `float` and `double`. This adds the constants, `std`, and other arguments.
#pragma once
#include <kernmill/float.h>
#include <kernmill/type_traits>

namespace __kernmill {
// NVRTC has no `__builtin_inf`, but it divides by zero as it compiles. The NaN that this gives is negative.
template <class _T> struct _Special {
    static constexpr _T _infinity = _T(1) / _T(0);
    static constexpr _T _nan = -(_T(0) / _T(0));
};
template <class _R, class _A, class _B = int, class _C = int>
using _ForNumbers = std::enable_if_t<std::is_arithmetic<_A>::value && std::is_arithmetic<_B>::value && std::is_arithmetic<_C>::value, _R>;
}

#define INFINITY (+::__kernmill::_Special<float>::_infinity)
#define NAN (+::__kernmill::_Special<float>::_nan)
#define HUGE_VALF INFINITY
#define HUGE_VAL (+::__kernmill::_Special<double>::_infinity)
#define MAXFLOAT FLT_MAX

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4

typedef float float_t;
typedef double double_t;

// C++ computes in `double` when an argument is an integer, or when the types are mixed, as in `sqrt(2)` and `fmax(x, 0.0)`.
#define __KERNMILL_IN_STD(name) namespace std { using ::name; using ::name##f; }
#define __KERNMILL_UNARY(result, name) \
    template <class _A> __device__ __kernmill::_ForNumbers<result, _A> name(_A __a) { return name(double(__a)); }
#define __KERNMILL_1(result, name) __KERNMILL_UNARY(result, name) __KERNMILL_IN_STD(name)
#define __KERNMILL_2(name)                                                                                  \
    template <class _A, class _B> __device__ __kernmill::_ForNumbers<double, _A, _B> name(_A __a, _B __b) { \
        return name(double(__a), double(__b));                                                              \
    }                                                                                                       \
    __KERNMILL_IN_STD(name)
#define __KERNMILL_SCALING(name, exponent)                                                          \
    template <class _A> __device__ __kernmill::_ForNumbers<double, _A> name(_A __a, exponent __b) { \
        return name(double(__a), __b);                                                              \
    }                                                                                               \
    __KERNMILL_IN_STD(name)
#define __KERNMILL_TEST(name) __KERNMILL_UNARY(bool, name) namespace std { using ::name; }
#define __KERNMILL_COMPARISON(name, test)                                                                                \
    template <class _A, class _B> __device__ __kernmill::_ForNumbers<bool, _A, _B> name(_A __a, _B __b) { return test; } \
    namespace std { using ::name; }

__KERNMILL_1(double, sin) __KERNMILL_1(double, asin) __KERNMILL_1(double, sinh) __KERNMILL_1(double, asinh)
__KERNMILL_1(double, cos) __KERNMILL_1(double, acos) __KERNMILL_1(double, cosh) __KERNMILL_1(double, acosh)
__KERNMILL_1(double, tan) __KERNMILL_1(double, atan) __KERNMILL_1(double, tanh) __KERNMILL_1(double, atanh)
__KERNMILL_1(double, exp) __KERNMILL_1(double, exp2) __KERNMILL_1(double, expm1) __KERNMILL_1(double, logb)
__KERNMILL_1(double, log) __KERNMILL_1(double, log2) __KERNMILL_1(double, log10) __KERNMILL_1(double, log1p)
__KERNMILL_1(double, erf) __KERNMILL_1(double, erfc) __KERNMILL_1(double, lgamma) __KERNMILL_1(double, tgamma)
__KERNMILL_1(double, sqrt) __KERNMILL_1(double, cbrt) __KERNMILL_1(double, fabs) __KERNMILL_1(int, ilogb)
__KERNMILL_1(double, ceil) __KERNMILL_1(double, floor) __KERNMILL_1(double, trunc) __KERNMILL_1(double, nearbyint)
__KERNMILL_1(double, round) __KERNMILL_1(long, lround) __KERNMILL_1(long long, llround)
__KERNMILL_1(double, rint) __KERNMILL_1(long, lrint) __KERNMILL_1(long long, llrint)
__KERNMILL_2(pow) __KERNMILL_2(atan2) __KERNMILL_2(hypot) __KERNMILL_2(copysign) __KERNMILL_2(nextafter)
__KERNMILL_2(fmin) __KERNMILL_2(fmax) __KERNMILL_2(fdim) __KERNMILL_2(fmod) __KERNMILL_2(remainder)
__KERNMILL_SCALING(ldexp, int) __KERNMILL_SCALING(scalbn, int) __KERNMILL_SCALING(scalbln, long) __KERNMILL_SCALING(frexp, int *)
__KERNMILL_TEST(isnan) __KERNMILL_TEST(isinf) __KERNMILL_TEST(isfinite) __KERNMILL_TEST(signbit)
__KERNMILL_COMPARISON(isless, __a < __b) __KERNMILL_COMPARISON(islessequal, __a <= __b)
__KERNMILL_COMPARISON(isgreater, __a > __b) __KERNMILL_COMPARISON(isgreaterequal, __a >= __b)
__KERNMILL_COMPARISON(islessgreater, __a < __b || __a > __b) __KERNMILL_COMPARISON(isunordered, __a != __a || __b != __b)

template <class _A, class _B, class _C> __device__ __kernmill::_ForNumbers<double, _A, _B, _C> fma(_A __a, _B __b, _C __c) {
    return fma(double(__a), double(__b), double(__c));
}
template <class _A> __device__ __kernmill::_ForNumbers<int, _A> fpclassify(_A __a) {
    const double __least = std::is_same<_A, float>::value ? FLT_MIN : DBL_MIN;
    return isnan(__a) ? FP_NAN : isinf(__a) ? FP_INFINITE : __a == 0 ? FP_ZERO : fabs(__a) < __least ? FP_SUBNORMAL : FP_NORMAL;
}
template <class _A> __device__ __kernmill::_ForNumbers<bool, _A> isnormal(_A __a) { return fpclassify(__a) == FP_NORMAL; }

__KERNMILL_IN_STD(fma) __KERNMILL_IN_STD(modf) __KERNMILL_IN_STD(remquo) __KERNMILL_IN_STD(nan)
namespace std {
using ::abs; using ::double_t; using ::float_t; using ::fpclassify; using ::isnormal;
}

// NVRTC 11's `pow(x, 2)` calls a function that it has no code for, so there every `pow` goes through this one.
#if __CUDACC_VER_MAJOR__ == 11
template <class _A, class _B>
__device__ __kernmill::_ForNumbers<decltype(pow(_A(), _B())), _A, _B> __kernmill_pow(_A __a, _B __b) {
    typedef decltype(pow(__a, __b)) _R;
    return std::is_integral<_B>::value ? _R(pow(double(__a), double(__b))) : pow(_R(__a), _R(__b));
}
namespace std { using ::__kernmill_pow; }
#define pow __kernmill_pow
#endif
