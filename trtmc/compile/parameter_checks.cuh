// Follows a plain kernel's source, so that its parameters can be held against its signature.
struct __half;
struct __nv_bfloat16;

namespace trtmc_checks {

enum Kind { kOther, kPointer, kInteger, kFloat };
enum Element { kAny, float16, bfloat16, float32, float64, int32, int64 };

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

template <Kind K, Element E = kAny>
struct Is {
  static constexpr Kind kind = K;
  static constexpr Element element = E;
};

template <class T>
struct Parameter : Is<__is_class(T) || __is_union(T) ? kOther : kInteger> {};
template <class T>
struct Parameter<T*> : Is<kPointer, ElementOf<T>::value> {};
template <>
struct Parameter<float> : Is<kFloat> {};
template <>
struct Parameter<double> : Is<kFloat> {};

template <int I, class... All>
struct At : Is<kOther> {};
template <int I, class First, class... Rest>
struct At<I, First, Rest...> : At<I - 1, Rest...> {};
template <class First, class... Rest>
struct At<0, First, Rest...> : Parameter<First> {};

template <class Function>
struct Kernel;
template <class... All>
struct Kernel<void (*)(All...)> {
  static constexpr int count = sizeof...(All);
  template <int I>
  using at = At<I, All...>;
};
template <class... All>
struct Kernel<void (*)(All...) noexcept> : Kernel<void (*)(All...)> {};

}  // namespace trtmc_checks
