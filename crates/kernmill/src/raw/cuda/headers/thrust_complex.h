// Thrust's own has host functions in it, which NVRTC refuses. libcu++'s has the same layout.
#pragma once
#include <cuda/std/complex>

namespace thrust {
using ::cuda::std::complex;
using ::cuda::std::abs; using ::cuda::std::arg; using ::cuda::std::conj; using ::cuda::std::norm;
using ::cuda::std::polar; using ::cuda::std::proj;
using ::cuda::std::exp; using ::cuda::std::log; using ::cuda::std::log10; using ::cuda::std::pow; using ::cuda::std::sqrt;
using ::cuda::std::sin; using ::cuda::std::asin; using ::cuda::std::sinh; using ::cuda::std::asinh;
using ::cuda::std::cos; using ::cuda::std::acos; using ::cuda::std::cosh; using ::cuda::std::acosh;
using ::cuda::std::tan; using ::cuda::std::atan; using ::cuda::std::tanh; using ::cuda::std::atanh;
}
