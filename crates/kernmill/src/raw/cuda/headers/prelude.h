// What nvcc includes before every source.
#pragma once
#include <kernmill/limits.h>
#include <kernmill/math.h>
#include <kernmill/stdlib.h>
#include <kernmill/string.h>
#include <kernmill/types.h>
#include <kernmill/utility>

// With nvcc on Linux, `uint64_t` and `size_t` are one type. Here they are a `long long` and a `long`, so these take one of each.
namespace __kernmill {
template <class _T> using _Long = std::__is_among<_T, long, unsigned long>;
template <class _T> using _LongLong = std::__is_among<_T, long long, unsigned long long>;
template <class _A, class _B>
using _ForLongs = std::enable_if_t<(_Long<_A>::value && _LongLong<_B>::value) || (_LongLong<_A>::value && _Long<_B>::value), std::common_type_t<_A, _B>>;
template <class _A, class _B, class _R = _ForLongs<_A, _B>> __device__ constexpr _R(min)(_A __a, _B __b) { return _R(__b) < _R(__a) ? _R(__b) : _R(__a); }
template <class _A, class _B, class _R = _ForLongs<_A, _B>> __device__ constexpr _R(max)(_A __a, _B __b) { return _R(__a) < _R(__b) ? _R(__b) : _R(__a); }
}
using __kernmill::max; using __kernmill::min;
namespace std {
using __kernmill::max; using __kernmill::min;
}

#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#endif
