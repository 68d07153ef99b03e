// What the C++ standard says of its library. A host's C++20 compiler passes this too, with `__global__` defined away.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

using namespace std;

struct Base { char tag; double value; };
struct Derived : Base {};
enum class Small : short {};

static_assert(offsetof(Base, value) == 8);
static_assert(is_signed_v<float> && !is_signed_v<unsigned> && !is_signed_v<Small> && is_unsigned_v<bool>);
static_assert(is_integral_v<const volatile long> && !is_integral_v<int &> && is_floating_point_v<const double>);
static_assert(is_pointer_v<int *const> && !is_pointer_v<int[2]> && is_array_v<int[2]> && extent_v<int[2][3], 1> == 3);
static_assert(is_convertible_v<Derived *, Base *> && !is_convertible_v<Base *, Derived *> && is_base_of_v<Base, Derived>);
static_assert(is_same_v<decay_t<const int (&)[4]>, const int *> && is_same_v<common_type_t<char, short, float>, float>);
static_assert(is_same_v<make_unsigned_t<const long>, const unsigned long> && is_same_v<underlying_type_t<Small>, short>);
static_assert(is_same_v<make_index_sequence<5>, index_sequence<0, 1, 2, 3, 4>>);

static_assert(is_same_v<decltype(std::sqrt(2)), double> && is_same_v<decltype(std::sqrt(2.0f)), float>);
static_assert(is_same_v<decltype(std::fmax(1.0f, 0.0)), double> && is_same_v<decltype(std::abs(-0.5f)), float>);
static_assert(is_same_v<decltype(INFINITY), float> && INFINITY > numeric_limits<double>::max() && NAN != NAN);

static_assert(std::min(2, 1) == 1 && std::max({3, 9, 4}) == 9 && std::clamp(7, 0, 5) == 5);
static_assert(std::min(1, 2, greater<int>()) == 2 && make_pair(1, 9) < make_pair(2, 0));
static_assert([] {
    constexpr array<int, 5> sorted = {1, 3, 3, 3, 8};
    return lower_bound(sorted.begin(), sorted.end(), 3) - sorted.begin() == 1 &&
           upper_bound(sorted.begin(), sorted.end(), 3) - sorted.begin() == 4 &&
           max_element(sorted.begin(), sorted.end() - 1) - sorted.begin() == 1 && get<4>(sorted) == 8;
}());

__global__ void k() {}
