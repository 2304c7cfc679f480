// Follows a plain kernel's source, so that its parameters can be held against its signature.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x4_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x4_e5m2;

namespace trtmc_checks {

enum Kind { kOther, kPointer, kInteger, kFloat, kBfloat };
enum Element {
  kAny,
  float16,
  bfloat16,
  float32,
  float64,
  int32,
  int64,
  float8_e4m3fn,
  float8_e5m2
};

// A pointer to any other type, such as float4 or uint32_t, may be a view of the tensor's bytes.
template <class T>
struct ElementOf {
  static constexpr Element value = kAny;
};
template <class T>
struct ElementOf<const T> : ElementOf<T> {};
template <>
struct ElementOf<__half> {
  static constexpr Element value = float16;
};
template <>
struct ElementOf<__nv_bfloat16> {
  static constexpr Element value = bfloat16;
};
template <>
struct ElementOf<float> {
  static constexpr Element value = float32;
};
template <>
struct ElementOf<double> {
  static constexpr Element value = float64;
};
template <>
struct ElementOf<int> {
  static constexpr Element value = int32;
};
template <>
struct ElementOf<long> {
  static constexpr Element value = int64;
};
template <>
struct ElementOf<long long> {
  static constexpr Element value = int64;
};

// A pointer to one of these is seldom meant as a view of another type.
template <class T>
struct LanesOf {
  static constexpr Element value = kAny;
};
template <class T>
struct LanesOf<const T> : LanesOf<T> {};
template <>
struct LanesOf<__half2> : ElementOf<__half> {};
template <>
struct LanesOf<__nv_bfloat162> : ElementOf<__nv_bfloat16> {};
template <>
struct LanesOf<__nv_fp8_e4m3> {
  static constexpr Element value = float8_e4m3fn;
};
template <>
struct LanesOf<__nv_fp8x2_e4m3> : LanesOf<__nv_fp8_e4m3> {};
template <>
struct LanesOf<__nv_fp8x4_e4m3> : LanesOf<__nv_fp8_e4m3> {};
template <>
struct LanesOf<__nv_fp8_e5m2> {
  static constexpr Element value = float8_e5m2;
};
template <>
struct LanesOf<__nv_fp8x2_e5m2> : LanesOf<__nv_fp8_e5m2> {};
template <>
struct LanesOf<__nv_fp8x4_e5m2> : LanesOf<__nv_fp8_e5m2> {};

template <Kind K, Element E = kAny, Element L = kAny, bool C = false>
struct Is {
  static constexpr Kind kind = K;
  static constexpr Element element = E, lanes = L;
  static constexpr bool is_const = C;
};

template <class T>
struct Parameter : Is<__is_class(T) || __is_union(T) ? kOther : kInteger> {};
template <class T>
struct Parameter<T*> : Is<kPointer, ElementOf<T>::value, LanesOf<T>::value> {};
template <class T>
struct Parameter<const T*> : Is<kPointer, ElementOf<T>::value, LanesOf<T>::value, true> {};
template <>
struct Parameter<float> : Is<kFloat> {};
template <>
struct Parameter<double> : Is<kFloat> {};

template <int I, class... All>
struct At : Is<kOther> {
  using type = char;
};
template <int I, class First, class... Rest>
struct At<I, First, Rest...> : At<I - 1, Rest...> {};
template <class First, class... Rest>
struct At<0, First, Rest...> : Parameter<First> {
  using type = First;
};

template <bool>
struct Enable {};
template <>
struct Enable<true> {
  using type = int;
};

// Whether T is a number or a pointer of a kind and a size. A class of 2 bytes may be a half.
template <class T>
constexpr bool is_value(Kind kind, int size) {
  if (Parameter<T>::kind != kOther) return Parameter<T>::kind == kind && sizeof(T) == size;
  const Element other = kind == kFloat ? bfloat16 : float16;
  return sizeof(T) == 2 && size == 2 && kind >= kFloat && ElementOf<T>::value != other;
}

// It initializes only a field of its own kind and size. Braces around nested fields are elided.
template <Kind K, int Size>
struct Value {
  template <class T>
  static constexpr bool fits = is_value<T>(K, Size);
  template <class T, typename Enable<fits<T> && (Size == 2 || !__is_class(T))>::type = 0>
  __host__ __device__ operator T() const;
};

template <class Always, class T, class... Values>
struct Initializes {
  static constexpr bool value = false;
};
template <class T, class... Values>
struct Initializes<decltype(void(T{Values()...})), T, Values...> {
  static constexpr bool value = true;
};

// Whether T's fields are these values. Of a class with constructors, only the size is known.
template <class T, class First, class... Rest>
struct Takes {
  static constexpr bool is_number = !__is_class(T) || (sizeof(T) == 2 && sizeof...(Rest) == 0);
  static constexpr bool value =
      is_number ? First::template fits<T> && sizeof...(Rest) == 0
                : !__is_aggregate(T) || Initializes<void, T, First, Rest...>::value;
};

template <class Function>
struct Kernel;
template <class... All>
struct Kernel<void (*)(All...)> {
  static constexpr int count = sizeof...(All);
  template <int I>
  using at = At<I, All...>;
  template <int I>
  using type = typename At<I, All...>::type;
};
template <class... All>
struct Kernel<void (*)(All...) noexcept> : Kernel<void (*)(All...)> {};

}  // namespace trtmc_checks
