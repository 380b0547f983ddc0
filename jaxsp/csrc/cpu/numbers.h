// The three kinds of number that a sweep can run on. With DUAL, a number carries a derivative.
// `lift` turns a log-weight into a number.
//
// The backward sweep carries an adjoint for each number. For Plain it is the derivative of the
// result, which needs no division. For the others it is the flow, as in the scan.
#pragma once

#include <cfenv>
#include <cmath>

#include "dual.h"
#include "vectors.h"

constexpr int OUT_OF_RANGE = FE_OVERFLOW | FE_UNDERFLOW;

// A plain float, which is NARROW in range. It is exact unless the processor flags an overflow or an underflow.
template <class Real, bool IS_DUAL = false>
struct Plain {
  static constexpr bool NARROW = true, DUAL = IS_DUAL;
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  using Value = MaybeDual<Reals, DUAL>;
  Value value;

  static Plain zero() { return {Value{}}; }
  static Plain select(typename V::Ints where, Plain a, Plain b) {
    return {choose(where, a.value, b.value)};
  }
  static Plain lift(Value log_weight) {
    Reals mantissa, exponent;
    V::exp(primal_of(log_weight), mantissa, exponent);
    // The power is a product of two factors, so that a weight out of range raises the processor's flag.
    const Reals most = V::all(V::BIAS - 1), inside = V::smaller(V::larger(exponent, -most), most);
    const Reals beyond = V::smaller(V::larger(exponent - inside, -most), most);
    const auto is_zero = exponent == -V::INFINITE;
    const Reals power = (is_zero ? Reals{} : mantissa) * V::power_of_two(inside);
    return {as_power_of(log_weight, power * V::power_of_two(beyond), is_zero)};
  }
  // The weight of a log-weight that is zero, but may have a derivative.
  static Plain lift_zero(Value zero) { return {zero + V::all(1)}; }
  Plain operator*(Plain other) const { return {value * other.value}; }
  template <int COUNT>
  static Plain sum(const Plain (&terms)[COUNT]) {
    Plain total = terms[0];
    unroll<COUNT - 1>([&](auto k) { total.value += terms[k + 1].value; });
    return total;
  }
  Plain normalized() const { return *this; }
  Reals size() const { return primal_of(value); }
  double log(int lane, double exponent) const {
    // The two exponents may nearly cancel, so they are added exactly, before the logarithm rounds.
    int carry;
    const Real mantissa = std::frexp(size()[lane], &carry);
    return std::log(mantissa) + (exponent + carry) * V::LOG_2;
  }

  // Adjoints are scaled up by UNIT, so that one which still underflows is a negligible flow.
  static constexpr Real UNIT = 0x1p32;
  Value seed() const {
    const Value unit = Value{} + V::all(UNIT);
    return choose(size() == 0, Value{}, unit / choose(size() == 0, unit, value));
  }
  Value flow(Value adjoint) const { return adjoint * value; }
  Value pass(Value adjoint) const { return adjoint * value; }
  template <int COUNT>
  static void split(const Plain (&)[COUNT], Value adjoint, Value (&shares)[COUNT]) {
    unroll<COUNT>([&](auto k) { shares[k] = adjoint; });
  }
  // Gives the unnormalised probability that a path takes each term.
  template <int COUNT>
  static void chances(const Plain (&terms)[COUNT], Reals (&amounts)[COUNT]) {
    unroll<COUNT>([&](auto k) { amounts[k] = terms[k].size(); });
  }
};

template <class Number, class Real, bool IS_DUAL>
struct CarriesFlow {
  static constexpr bool NARROW = false, DUAL = IS_DUAL;
  using V = Simd<Real>;
  using Value = MaybeDual<typename V::Reals, DUAL>;
  static constexpr Real UNIT = 1;
  static Value seed() { return Value{} + V::all(1); }
  static Value flow(Value adjoint) { return adjoint; }
  static Value pass(Value adjoint) { return adjoint; }
  template <int COUNT>
  static void chances(const Number (&terms)[COUNT], Value (&amounts)[COUNT]) {
    Number::split(terms, seed(), amounts);
  }
};

// mantissa * 2 ** exponent, which has the range of a logarithm.
template <class Real, bool DUAL = false>
struct Scaled : CarriesFlow<Scaled<Real, DUAL>, Real, DUAL> {
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  using Value = MaybeDual<Reals, DUAL>;
  Value mantissa;
  Reals exponent;

  static Scaled zero() { return {{}, Value{}, V::all(-V::INFINITE)}; }
  static Scaled select(typename V::Ints where, Scaled a, Scaled b) {
    return {{}, choose(where, a.mantissa, b.mantissa), where ? a.exponent : b.exponent};
  }
  static Scaled lift(Value log_weight) {
    Reals mantissa, exponent;
    V::exp(primal_of(log_weight), mantissa, exponent);
    return {{}, as_power_of(log_weight, mantissa, exponent == -V::INFINITE), exponent};
  }
  static Scaled lift_zero(Value zero) { return {{}, zero + V::all(1), Reals{}}; }
  Scaled operator*(Scaled other) const {
    return {{}, mantissa * other.mantissa, exponent + other.exponent};
  }
  template <int COUNT>
  static Scaled sum(const Scaled (&terms)[COUNT]) {
    Value parts[COUNT];
    return COUNT == 1 ? terms[0] : align(terms, parts);
  }
  Scaled normalized() const {
    const Reals carry = V::floor_log2(primal_of(mantissa));
    return {{}, mantissa * V::power_of_two(-carry), exponent + carry};
  }
  double log(int lane, double) const {
    return std::log(primal_of(mantissa)[lane]) + exponent[lane] * V::LOG_2;
  }
  template <int COUNT>
  static void split(const Scaled (&terms)[COUNT], Value flow, Value (&shares)[COUNT]) {
    const Value total = align(terms, shares).mantissa;
    const Value share = flow / choose(primal_of(total) == 0, Value{} + V::all(1), total);
    unroll<COUNT>([&](auto k) { shares[k] *= share; });
  }

 private:
  template <int COUNT>
  static Scaled align(const Scaled (&terms)[COUNT], Value (&parts)[COUNT]) {
    Reals largest = terms[0].exponent;
    Value total{};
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
struct Best : CarriesFlow<Best<Real>, Real, false> {
  using V = Simd<Real>;
  using Reals = typename V::Reals;
  Reals score;

  static Best zero() { return {{}, V::all(-V::INFINITE)}; }
  static Best select(typename V::Ints where, Best a, Best b) {
    return {{}, where ? a.score : b.score};
  }
  static Best lift(Reals log_weight) { return {{}, log_weight}; }
  static Best lift_zero(Reals zero) { return lift(zero); }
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
