// The two semirings. `split` divides the flow that reached a sum among its terms.
#pragma once

#include "basics.cuh"

constexpr float LOG2_E = 1.44269504088896f, LOG_2 = 0.693147180559945f;
constexpr int MANTISSA_BITS = 23, EXPONENT_BIAS = 127;

__forceinline__ float infinity() { return __int_as_float(0x7f800000); }
__forceinline__ float not_a_number() { return __int_as_float(0x7fc00000); }

// 2 ** exponent, for a whole exponent. It gives 0 if that is too small for a float. It also gives 0 for
// NaN, which arises when two zeros are added: the exponent of each is -inf, and their difference is NaN.
__forceinline__ float power_of_two(float exponent) {
  // Adding 2 ** MANTISSA_BITS leaves the whole number in the float's lowest bits.
  const float biased = fmaxf(exponent, -EXPONENT_BIAS) + float(EXPONENT_BIAS + (1 << MANTISSA_BITS));
  return __int_as_float(unsigned(__float_as_int(biased)) << MANTISSA_BITS);
}

// mantissa * 2 ** exponent, as in the scan. A GPU has no flag to say that a plain float overflowed.
struct alignas(8) Scaled {
  float mantissa, exponent;

  static Scaled zero() { return {0, -infinity()}; }
  static Scaled select(bool condition, Scaled a, Scaled b) { return condition ? a : b; }
  static Scaled lift(float log_weight) {
    // Fused with the subtraction, this would leave a huge weight's rounding error in the mantissa.
    const float log2_weight = __fmul_rn(log_weight, LOG2_E);
    const float exponent = rintf(log2_weight);
    return {exp2f(exponent == -infinity() ? 0 : log2_weight - exponent), exponent};
  }
  Scaled operator*(Scaled other) const { return {mantissa * other.mantissa, exponent + other.exponent}; }
  Scaled normalized() const {
    const float carry = float((__float_as_int(mantissa) >> MANTISSA_BITS & 255) - EXPONENT_BIAS);
    return {mantissa * power_of_two(-carry), exponent + carry};
  }
  float log() const { return logf(mantissa) + exponent * LOG_2; }

  template <int COUNT>
  static Scaled sum(const Scaled (&terms)[COUNT]) {
    float parts[COUNT];
    return COUNT == 1 ? terms[0] : sum_in_parts(terms, parts);
  }
  template <int COUNT>
  static void split(const Scaled (&terms)[COUNT], float flow, float (&shares)[COUNT]) {
    const float total = sum_in_parts(terms, shares).mantissa;
    const float share = total == 0 ? 0 : __fdividef(flow, total);
    unroll<COUNT>([&](auto k) { shares[k] *= share; });
  }

 private:
  // The parts are the terms' mantissas at the largest of their exponents.
  template <int COUNT>
  static Scaled sum_in_parts(const Scaled (&terms)[COUNT], float (&parts)[COUNT]) {
    float largest = terms[0].exponent;
    unroll<COUNT - 1>([&](auto k) { largest = fmaxf(largest, terms[k + 1].exponent); });
    unroll<COUNT>([&](auto k) { parts[k] = terms[k].mantissa * power_of_two(terms[k].exponent - largest); });
    float total = parts[0];
    unroll<COUNT - 1>([&](auto k) { total += parts[k + 1]; });
    return {total, largest};
  }
};

struct Best {
  float score;

  static Best zero() { return {-infinity()}; }
  static Best select(bool condition, Best a, Best b) { return condition ? a : b; }
  static Best lift(float log_weight) { return {log_weight}; }
  Best operator*(Best other) const { return {score + other.score}; }
  Best normalized() const { return *this; }
  float log() const { return score; }

  template <int COUNT>
  static Best sum(const Best (&terms)[COUNT]) {
    float best = terms[0].score;
    unroll<COUNT - 1>([&](auto k) {
      const bool is_nan = best != best;  // fmaxf would drop it
      if (!is_nan && !(best >= terms[k + 1].score)) best = terms[k + 1].score;
    });
    return {best};
  }
  // All the flow goes to the first best term: ties must not share it, or no path results.
  template <int COUNT>
  static void split(const Best (&terms)[COUNT], float flow, float (&shares)[COUNT]) {
    const float best = sum(terms).score;
    if (best == -infinity()) flow = 0;
    unroll<COUNT>([&](auto k) {
      shares[k] = terms[k].score == best ? flow : 0;
      flow -= shares[k];
    });
  }
};

template <bool IS_BEST>
struct Semiring {
  using Number = Scaled;
};
template <>
struct Semiring<true> {
  using Number = Best;
};
using Number = Semiring<BEST>::Number;
