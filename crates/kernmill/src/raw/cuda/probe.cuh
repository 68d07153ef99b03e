// Has the compiler spell out a kernel's parameters as numbers, in the mangled name of an empty kernel.
//
// It follows the user's source, so each `$` becomes a prefix that no macro of theirs can have.
// It is C++11, and a type that it cannot take apart is never an error.
//
// A parameter is: its passing (0 by value, 1 pointer to const, 2 pointer), the size and alignment of
// the value or pointee, a count, and that many scalars. A scalar is 16 * kind + size, plus
// 256 times the alignment of the struct that starts there, which for a union is 255.
#undef float
#undef double
#undef int
#undef long
#undef short
#undef char
#undef bool
#undef const
#undef volatile
#undef static
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

template <unsigned long long... $N> struct $List { static const unsigned long long $len = sizeof...($N); };
template <class... $L> struct $Join { typedef $List<> $t; };
template <class $L> struct $Join<$L> { typedef $L $t; };
template <unsigned long long... $A, unsigned long long... $B, class... $L>
struct $Join<$List<$A...>, $List<$B...>, $L...> : $Join<$List<$A..., $B...>, $L...> {};
template <bool $B, class $T = void> struct $If {};
template <class $T> struct $If<true, $T> { typedef $T $t; };

template <class $T, class = void> struct $Scalar { static const int $code = 0; };
template <int $K, int $S> struct $Code { static const int $code = 16 * $K + $S; };
template <class $T> struct $Scalar<$T, typename $If<__is_enum($T)>::$t> : $Code<4, sizeof($T)> {};
template <class $T> struct $Scalar<$T *> : $Code<1, 8> {};
template <> struct $Scalar<unsigned char> : $Code<1, 1> {};
template <> struct $Scalar<unsigned short> : $Code<1, 2> {};
template <> struct $Scalar<unsigned> : $Code<1, 4> {};
template <> struct $Scalar<unsigned long> : $Code<1, sizeof(long)> {};
template <> struct $Scalar<unsigned long long> : $Code<1, 8> {};
template <> struct $Scalar<signed char> : $Code<2, 1> {};
template <> struct $Scalar<short> : $Code<2, 2> {};
template <> struct $Scalar<int> : $Code<2, 4> {};
template <> struct $Scalar<long> : $Code<2, sizeof(long)> {};
template <> struct $Scalar<long long> : $Code<2, 8> {};
template <> struct $Scalar<__half> : $Code<3, 2> {};
template <> struct $Scalar<float> : $Code<3, 4> {};
template <> struct $Scalar<double> : $Code<3, 8> {};
template <> struct $Scalar<char> : $Code<4, 1> {};
template <> struct $Scalar<__nv_bfloat16> : $Code<5, 2> {};
template <> struct $Scalar<bool> : $Code<6, 1> {};

// Brace elision hands each initialiser to the next scalar, through nested structs and arrays.
struct $Any { template <class $T, class = typename $If<$Scalar<$T>::$code != 0>::$t> __device__ operator $T() const; };
template <int $C> struct $Only { template <class $T, class = typename $If<$Scalar<$T>::$code == $C>::$t> __device__ operator $T() const; };
template <class $T, bool = __is_class($T)> struct $Start { static const int $code = __is_union($T) ? 255 : 0; };
template <class $T> struct $Start<$T, true> { static const int $code = alignof($T); };
template <int $C> struct $Opens { template <class $T, class = typename $If<$Start<$T>::$code == $C>::$t> __device__ operator $T() const; };
template <class... $A> struct $Pack {};
template <class $T, class $P, class = void> struct $Takes { static const bool $yes = false; };
template <class $T, class... $A> struct $Takes<$T, $Pack<$A...>, decltype(void($T{$A()...}))> { static const bool $yes = true; };
template <class $T, template <int> class $Test, class $L, class... $A> struct $Next { static const int $code = 0; };
template <class $T, template <int> class $Test, unsigned long long $C, unsigned long long... $R, class... $A>
struct $Next<$T, $Test, $List<$C, $R...>, $A...> {
    static const int $code = $Takes<$T, $Pack<$A..., $Test<$C>>>::$yes ? $C : $Next<$T, $Test, $List<$R...>, $A...>::$code;
};
typedef $List<52, 36, 20, 56, 24, 40, 17, 33, 18, 34, 65, 66, 68, 72, 97> $Codes;
typedef $List<255, 16, 8, 4, 2> $Starts;
template <class $T, bool $More, class... $A> struct $Members { typedef $List<> $t; };
template <class $T, class... $A> struct $Members<$T, true, $A...> {
    static const bool $more = sizeof...($A) < 31 && $Takes<$T, $Pack<$Any, $Any, $A...>>::$yes;
    static const int $code = $Next<$T, $Only, $Codes, $A...>::$code + 256 * $Next<$T, $Opens, $Starts, $A...>::$code;
    typedef typename $Join<$List<$code>, typename $Members<$T, $more, $Any, $A...>::$t>::$t $t;
};

template <class $T, class = void> struct $Scalars { typedef $List<$Scalar<$T>::$code> $t; };
template <class $T> struct $Scalars<$T, typename $If<!$Scalar<$T>::$code>::$t>
    : $Members<$T, __is_aggregate($T) && !__is_union($T) && $Takes<$T, $Pack<$Any>>::$yes> {};
template <> struct $Scalars<__half2> { typedef $List<50, 50> $t; };
template <> struct $Scalars<__nv_bfloat162> { typedef $List<82, 82> $t; };

// `void`, and any other type with no size.
template <int $P, class $T, class = void> struct $Value { typedef $List<$P, 0, 1, 0> $t; };
template <int $P, class $T> struct $Value<$P, $T, typename $If<sizeof($T) != 0>::$t>
    : $Join<$List<$P, sizeof($T), alignof($T), $Scalars<$T>::$t::$len>, typename $Scalars<$T>::$t> {};
template <class $T> struct $Parameter : $Value<0, $T> {};
template <class $T> struct $Parameter<$T *> : $Value<2, $T> {};
template <class $T> struct $Parameter<$T &> : $Parameter<$T *> {};
template <class $T> struct $Parameter<volatile $T *> : $Value<2, $T> {};
template <class $T> struct $Parameter<const $T *> : $Value<1, $T> {};
template <class $T> struct $Parameter<const volatile $T *> : $Value<1, $T> {};

template <class... $A> __device__ typename $Join<typename $Parameter<$A>::$t...>::$t $describe(void (*)($A...));
template <class $L> __global__ void $signature() {}
template <class... $A> __device__ auto $pick(void (*$f)($A...)) -> decltype($f);
