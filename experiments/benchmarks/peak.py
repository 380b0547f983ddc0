"""The most float32 multiply-adds that this machine's cores can do in a second."""

import concurrent.futures
import ctypes
import os
import shlex
import subprocess
import time
from pathlib import Path

_SOURCE = """
#if defined(__AVX512F__)
typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX2__)
typedef float Vector __attribute__((vector_size(32)));
#else
typedef float Vector __attribute__((vector_size(16)));
#endif
volatile float input = 0.5f, output;
extern "C" long spin(long rounds) {
  Vector chains[12], factor = Vector{} + input;  // independent sums, to hide the latency
  for (auto& chain : chains) chain = Vector{} + input;
  for (long round = 0; round < rounds; round++) {
#pragma GCC unroll 12
    for (int k = 0; k < 12; k++) chains[k] = chains[k] * factor + factor;
  }
  Vector sum{};
  for (auto& chain : chains) sum += chain;
  for (unsigned lane = 0; lane < sizeof sum / 4; lane++) output = sum[lane];
  return rounds * 12 * sizeof(Vector) / 4;
}
"""


def peak_multiply_adds(folder: Path) -> float | None:
    """None if there is no compiler that can target this CPU."""
    flags = "-O3 -march=native -ffp-contract=fast -shared -fPIC -x c++ -".split()
    command = [*shlex.split(os.environ.get("CXX", "c++")), *flags, "-o", str(folder / "peak.so")]
    try:
        subprocess.run(command, input=_SOURCE, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    spin = ctypes.CDLL(str(folder / "peak.so")).spin
    spin.argtypes, spin.restype = [ctypes.c_long], ctypes.c_long
    cores, rates = os.cpu_count() or 1, []
    with concurrent.futures.ThreadPoolExecutor(cores) as threads:
        for _ in range(5):
            start = time.perf_counter()
            done = sum(threads.map(spin, [30_000_000] * cores))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)
