// The three kinds of number that a sweep can run on.
//
// The backward sweep carries an adjoint for each number. For Plain it is the derivative of the
// result, which needs no division. For the others it is the flow, as in the scan.
#pragma once

#include <cfenv>
#include <cmath>

#include "vectors.h"

constexpr int OUT_OF_RANGE = FE_OVERFLOW | FE_UNDERFLOW;

// An ordinary float. It is exact unless the processor flags an overflow or an underflow.
template <class Real>
struct Plain {
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  static constexpr bool NARROW = true;
  Reals value;

  static Plain zero() { return {Reals{}}; }
  static Plain select(typename V::Ints where, Plain a, Plain b) {
    return {where ? a.value : b.value};
  }
  static Plain lift(Reals log_weight) {
    Reals mantissa, exponent;
    V::exp(log_weight, mantissa, exponent);
    // Two factors, so that a weight out of range raises the flag like any other product.
    const Reals most = V::all(V::BIAS - 1), inside = V::smaller(V::larger(exponent, -most), most);
    const Reals beyond = V::smaller(V::larger(exponent - inside, -most), most);
    mantissa = exponent == -V::INFINITE ? Reals{} : mantissa;
    return {mantissa * V::power_of_two(inside) * V::power_of_two(beyond)};
  }
  Plain operator*(Plain other) const { return {value * other.value}; }
  template <int COUNT>
  static Plain sum(const Plain (&terms)[COUNT]) {
    Plain total = terms[0];
    unroll<COUNT - 1>([&](auto k) { total.value += terms[k + 1].value; });
    return total;
  }
  Plain normalized() const { return *this; }
  Reals size() const { return value; }
  double log(int lane, double exponent) const {
    // A weight on the last edit must not be swamped by rounding in the exponent's logarithm.
    int own;
    const Real mantissa = std::frexp(value[lane], &own);
    return std::log(mantissa) + (exponent + own) * V::LOG_2;
  }

  // The unit is large, so that an adjoint which underflows stands for a negligible flow.
  static constexpr Real UNIT = 0x1p32;
  Reals seed() const { return value == 0 ? Reals{} : UNIT / (value == 0 ? V::all(1) : value); }
  Reals flow(Reals adjoint) const { return adjoint * value; }
  Reals pass(Reals adjoint) const { return adjoint * value; }
  template <int COUNT>
  static void split(const Plain (&)[COUNT], Reals adjoint, Reals (&shares)[COUNT]) {
    unroll<COUNT>([&](auto k) { shares[k] = adjoint; });
  }
};

template <class Real>
struct CarriesFlow {
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  static constexpr bool NARROW = false;
  static constexpr Real UNIT = 1;
  static Reals seed() { return V::all(1); }
  static Reals flow(Reals adjoint) { return adjoint; }
  static Reals pass(Reals adjoint) { return adjoint; }
};

// mantissa * 2 ** exponent, which has the range of a logarithm.
template <class Real>
struct Scaled : CarriesFlow<Real> {
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  Reals mantissa, exponent;

  static Scaled zero() { return {{}, Reals{}, V::all(-V::INFINITE)}; }
  static Scaled select(typename V::Ints where, Scaled a, Scaled b) {
    return {{}, where ? a.mantissa : b.mantissa, where ? a.exponent : b.exponent};
  }
  static Scaled lift(Reals log_weight) {
    Scaled weight;
    V::exp(log_weight, weight.mantissa, weight.exponent);
    return weight;
  }
  Scaled operator*(Scaled other) const {
    return {{}, mantissa * other.mantissa, exponent + other.exponent};
  }
  template <int COUNT>
  static Scaled sum(const Scaled (&terms)[COUNT]) {
    Reals parts[COUNT];
    return COUNT == 1 ? terms[0] : align(terms, parts);
  }
  Scaled normalized() const {
    const Reals carry = V::floor_log2(mantissa);
    return {{}, mantissa * V::power_of_two(-carry), exponent + carry};
  }
  double log(int lane, double) const {
    return std::log(mantissa[lane]) + exponent[lane] * V::LOG_2;
  }
  template <int COUNT>
  static void split(const Scaled (&terms)[COUNT], Reals flow, Reals (&shares)[COUNT]) {
    const Reals total = align(terms, shares).mantissa;
    const Reals share = flow / (total == 0 ? V::all(1) : total);
    unroll<COUNT>([&](auto k) { shares[k] *= share; });
  }

 private:
  template <int COUNT>
  static Scaled align(const Scaled (&terms)[COUNT], Reals (&parts)[COUNT]) {
    Reals largest = terms[0].exponent, total{};
    unroll<COUNT - 1>([&](auto k) { largest = V::larger(largest, terms[k + 1].exponent); });
    unroll<COUNT>([&](auto k) {
      parts[k] = terms[k].mantissa * V::power_of_two(terms[k].exponent - largest);
      total += parts[k];
    });
    return {{}, total, largest};
  }
};

// A log-weight, with the maximum for a sum.
template <class Real>
struct Best : CarriesFlow<Real> {
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  Reals score;

  static Best zero() { return {{}, V::all(-V::INFINITE)}; }
  static Best select(typename V::Ints where, Best a, Best b) {
    return {{}, where ? a.score : b.score};
  }
  static Best lift(Reals log_weight) { return {{}, log_weight}; }
  Best operator*(Best other) const { return {{}, score + other.score}; }
  template <int COUNT>
  static Best sum(const Best (&terms)[COUNT]) {
    Reals best = terms[0].score;
    unroll<COUNT - 1>([&](auto k) {
      best = best != best ? best : V::larger(best, terms[k + 1].score);  // keeps either's NaN
    });
    return {{}, best};
  }
  Best normalized() const { return *this; }
  double log(int lane, double) const { return score[lane]; }

  // All the flow goes to the first best term.
  template <int COUNT>
  static void split(const Best (&terms)[COUNT], Reals flow, Reals (&shares)[COUNT]) {
    const Reals best = sum(terms).score;
    flow = best == -V::INFINITE ? Reals{} : flow;
    unroll<COUNT>([&](auto k) {
      shares[k] = terms[k].score == best ? flow : Reals{};
      flow -= shares[k];
    });
  }
};
