// It stands for every header that only host code can use. These names may still be in a declaration that is kept.
#pragma once
#include <kernmill/algorithm>
#include <kernmill/limits>
#include <kernmill/stdio.h>
#include <kernmill/string.h>

namespace std {
class istream;
class ostream;
class string;
template <class _T, class = void> class vector;
namespace chrono {}
}
namespace thrust {}
