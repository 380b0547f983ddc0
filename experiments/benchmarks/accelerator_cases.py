"""The calls that the accelerator experiment checks and times, and their peers."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsp
from experiments.benchmarks.speed_cases import SMALL_CRF, encoded_pairs, make_pairs
from jaxsp import Lattice
from jaxsp.models import CRF

# Takes a case's arguments, and returns the call to time. Its results must match the case's.
Peer = Callable[..., Callable[[], Any]]


class Case(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple
    peers: tuple[tuple[str, Peer], ...] = ()


def _gradient_of_sum(batched: Callable[..., jax.Array]) -> Callable[..., Any]:
    """The gradient of a batch's summed values by the first argument, and those values."""

    def summed(*arguments: Any) -> tuple[jax.Array, jax.Array]:
        values = batched(*arguments)
        return values.sum(), values

    return jax.grad(summed, has_aux=True)


def _with_gradient(one: Callable[..., jax.Array], axes: Any = 0) -> Callable[..., Any]:
    return _gradient_of_sum(jax.vmap(one, axes))


def _optax_ctc(logits: jax.Array, labels: jax.Array) -> Callable[[], Any]:
    def losses(logits: jax.Array, labels: jax.Array) -> jax.Array:
        return optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), labels, jnp.zeros(labels.shape))

    return functools.partial(jax.jit(_gradient_of_sum(losses)), logits, labels)


def _in_torch(loss: Callable[..., Any], *arrays: jax.Array) -> Callable[[], Any]:
    """``loss`` takes logits, labels, and each example's counts of frames and of labels."""
    import torch

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    logits, labels = (torch.tensor(np.asarray(array), device=device) for array in arrays)
    logits.requires_grad_()
    lengths = [torch.full((len(a),), a.shape[1], dtype=torch.int32) for a in (logits, labels)]

    def call() -> tuple[Any, Any]:
        values = loss(logits, labels, *lengths)
        (gradient,) = torch.autograd.grad(values.sum(), logits)
        if device == "cuda":
            torch.cuda.synchronize()
        return gradient, values.detach()

    return call


def _torch_ctc(logits: Any, labels: Any, *lengths: Any) -> Any:
    import torch

    log_probs = logits.log_softmax(-1).transpose(0, 1)
    return torch.nn.functional.ctc_loss(log_probs, labels, *lengths, reduction="none")


def _torchaudio_rnnt(logits: Any, labels: Any, *lengths: Any) -> Any:
    import torchaudio

    lengths = tuple(length.to(logits.device) for length in lengths)
    return torchaudio.functional.rnnt_loss(logits, labels, *lengths, blank=0, reduction="none")


@functools.cache
def _if_installed(module: str, loss: Callable[..., Any]) -> tuple[tuple[str, Peer], ...]:
    """The peer, unless it is not installed or cannot use the GPU that JAX uses."""
    if importlib.util.find_spec(module) is None:
        print(f"Leaving out {module}, which is not installed in {sys.prefix}.")
        return ()
    import torch

    if jax.default_backend() == "gpu" and not torch.cuda.is_available():
        print(f"Leaving out {module}, which cannot use the GPU.")
        return ()
    return ((module, functools.partial(_in_torch, loss)),)


def _ctc(rng: np.random.Generator, count: int, frames: int, labels: int, classes: int) -> Case:
    def loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
        return -jaxsp.log_partition(Lattice.ctc(jax.nn.log_softmax(logits), labels))

    logits = rng.standard_normal((count, frames, classes), np.float32)
    peers = ("optax", _optax_ctc), *_if_installed("torch", _torch_ctc)
    return Case(_with_gradient(loss), (logits, rng.integers(1, classes, (count, labels))), peers)


def _rnnt(rng: np.random.Generator, count: int) -> Case:
    def loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
        return -jaxsp.log_partition(Lattice.rnnt(jax.nn.log_softmax(logits), labels))

    logits = rng.standard_normal((count, 250, 61, 512), np.float32)
    arguments = logits, rng.integers(1, 512, (count, 60))
    return Case(_with_gradient(loss), arguments, _if_installed("torchaudio", _torchaudio_rnnt))


def _crf(rng: np.random.Generator, count: int, model: CRF, gradient: bool) -> Case:
    pairs = make_pairs("24", count, int(rng.integers(2**31)))
    model = model.adapt([left for left, _ in pairs[:1000]])
    params = jax.tree.map(lambda a: a + 0.1 * rng.normal(size=a.shape), model.init())
    over_pairs = _with_gradient if gradient else jax.vmap
    return Case(over_pairs(model.log_odds, (None, 0)), (params, encoded_pairs(pairs)))


def _soft_dtw(rng: np.random.Generator, count: int) -> Case:
    function = _with_gradient(lambda scores: jaxsp.log_partition(Lattice.dtw(scores)))
    return Case(function, (-rng.random((count, 256, 256)),))


def _monotonic(rng: np.random.Generator, count: int) -> Case:
    function = jax.vmap(lambda scores: jaxsp.viterbi(Lattice.monotonic(scores)))
    return Case(function, (rng.normal(size=(count, 800, 150)),))


def _affine(rng: np.random.Generator, count: int, length: int, band: int | None) -> Case:
    def value(table: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return jaxsp.log_partition(Lattice.from_tokens(x, y, table, gap_open=-2.0, band=band))

    arguments = rng.normal(size=(26, 26)), *rng.integers(26, size=(2, count, length))
    return Case(_with_gradient(value, (None, 0, 0)), arguments)


# By name: the size of the batch, and a function that builds the case at a given size.
CASES: dict[str, tuple[int, Callable[[np.random.Generator, int], Case]]] = {
    "CTC and its gradient, 500 x 100, 32 classes": (
        32,
        functools.partial(_ctc, frames=500, labels=100, classes=32),
    ),
    "CTC and its gradient, 1,000 x 200, 1,024 classes": (
        64,
        functools.partial(_ctc, frames=1000, labels=200, classes=1024),
    ),
    "RNN-T and its gradient, 250 x 60, 512 classes": (16, _rnnt),
    "Three-state CRF, 24 characters": (
        2**18,
        functools.partial(_crf, model=SMALL_CRF, gradient=False),
    ),
    "The same, with its gradient": (2**16, functools.partial(_crf, model=SMALL_CRF, gradient=True)),
    "CRF() and its gradient, 24 characters": (
        2**14,
        functools.partial(_crf, model=CRF(), gradient=True),
    ),
    "Soft-DTW and its gradient, 256 x 256": (128, _soft_dtw),
    "Best monotonic path, 800 x 150": (32, _monotonic),
    "Affine gaps and their gradient, 2,000 x 2,000": (
        1,
        functools.partial(_affine, length=2000, band=None),
    ),
    "The same at 5,000, in a band of 50": (32, functools.partial(_affine, length=5000, band=50)),
}
