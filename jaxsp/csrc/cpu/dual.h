// A vector with its derivative along some direction. Both sweeps, run on these, give the product of
// the Hessian with that direction. Each function also takes a bare vector, which has no derivative.
#pragma once

#include <type_traits>

template <class Reals>
struct Dual {
  Reals primal, tangent;

  Dual operator+(Dual other) const { return {primal + other.primal, tangent + other.tangent}; }
  Dual operator+(Reals constant) const { return {primal + constant, tangent}; }
  Dual operator*(Reals constant) const { return {primal * constant, tangent * constant}; }
  Dual operator*(Dual other) const {
    return {primal * other.primal, tangent * other.primal + primal * other.tangent};
  }
  Dual operator/(Dual other) const {
    const Reals quotient = primal / other.primal;
    return {quotient, (tangent - quotient * other.tangent) / other.primal};
  }
  void operator+=(Dual other) { *this = *this + other; }
  template <class Factor>
  void operator*=(Factor factor) { *this = *this * factor; }
};

template <class Reals, bool DUAL>
using MaybeDual = std::conditional_t<DUAL, Dual<Reals>, Reals>;

template <class Reals>
Reals primal_of(Reals value) { return value; }
template <class Reals>
Reals primal_of(Dual<Reals> value) { return value.primal; }

// What a sweep reports of a count: the count itself, or its derivative if it has one.
template <class Reals>
Reals reported(Reals count) { return count; }
template <class Reals>
Reals reported(Dual<Reals> count) { return count.tangent; }

template <class Mask, class Reals>
Reals choose(Mask where, Reals a, Reals b) { return where ? a : b; }
template <class Mask, class Reals>
Dual<Reals> choose(Mask where, Dual<Reals> a, Dual<Reals> b) {
  return {where ? a.primal : b.primal, where ? a.tangent : b.tangent};
}

template <bool DUAL, class Reals>
MaybeDual<Reals, DUAL> along(Reals value, [[maybe_unused]] Reals direction) {
  if constexpr (DUAL) return {value, direction};
  else return value;
}

// `power` is exp(logarithm) times a constant. This attaches its derivative.
template <class Mask, class Reals>
Reals as_power_of(Reals, Reals power, Mask) { return power; }
template <class Mask, class Reals>
Dual<Reals> as_power_of(Dual<Reals> logarithm, Reals power, Mask is_zero) {
  return {power, power * (is_zero ? Reals{} : logarithm.tangent)};
}
