"""The gradient for one long pair. Run alone, it prints its seconds and its peak memory."""

import time

import jax
import numpy as np

import jaxsp
from experiments.support.speed_cases import peak_megabytes

LENGTH, TOKENS = 5000, 26


@jax.jit
@jax.grad
def gradient(table: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return jaxsp.log_partition(jaxsp.Lattice.from_tokens(x, y, table, gap_open=-2.0))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(TOKENS, TOKENS)), *rng.integers(TOKENS, size=(2, LENGTH))
    compiled = gradient.lower(*inputs).compile()
    start = time.perf_counter()
    jax.block_until_ready(compiled(*inputs))
    print(f"{time.perf_counter() - start:.1f} {peak_megabytes():.0f}")
