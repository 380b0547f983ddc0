"""CTC and RNN-T from logits, forced alignment and decoding, against optax and enumeration."""

import collections
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import log_softmax, logsumexp

import jaxsp

close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-4)


def batch_of(seed, frames, labels, classes, blank=0, size=8):
    """Logits, their paddings (with holes), labels and theirs."""
    rng = np.random.default_rng(seed)
    ids = rng.choice(np.delete(range(classes), blank)[:4], (size, labels))
    label_paddings = np.arange(labels) >= rng.integers(labels + 1, size=(size, 1))
    logit_paddings = rng.random((size, frames)) < 0.2
    return (
        2 * rng.normal(size=(size, frames, classes)),
        1.0 * logit_paddings,
        ids,
        1.0 * label_paddings,
    )


def spoilt(logits, logit_paddings, labels, label_paddings):
    """With rubbish in the padding."""
    logits = logits.copy()
    logits[logit_paddings > 0] = np.nan
    return logits, logit_paddings, np.where(label_paddings, -100, labels), label_paddings


def with_gradient(loss, **options):
    def summed(*arguments):
        losses = loss(*arguments, **options)
        return losses @ jnp.arange(1.0, len(losses) + 1) / len(losses), losses

    return jax.jit(jax.grad(summed, has_aux=True))


def collapsed(classes, blank=0):
    return tuple(int(k) for k, _ in itertools.groupby(classes) if k != blank)


def frame_paths(logits, paddings):
    """Each way to give the frames classes, with its log-probability."""
    logs = log_softmax(logits[paddings == 0], axis=1)
    ways = itertools.product(range(logs.shape[1]), repeat=len(logs))
    return {way: logs[range(len(logs)), list(way)].sum() for way in ways}


@pytest.mark.parametrize(
    ("classes", "blank"), [(5, 0), pytest.param(300, 299, marks=pytest.mark.slow)]
)
def test_ctc_loss_is_a_drop_in_for_optax(classes, blank):
    batch = batch_of(0, 50, 9, classes, blank)
    found = with_gradient(jaxsp.ctc_loss, blank_id=-1 if blank else 0)(*spoilt(*batch))
    jax.tree.map(close, found, with_gradient(optax.ctc_loss, blank_id=blank)(*batch))


@pytest.mark.slow
def test_impossible_labels_cost_infinity_or_nothing_and_bad_ones_nan():
    arguments = np.zeros((4, 2, 3)), None, np.array([[1, 2], [1, 1], [1, 0], [1, 3]]), None
    for zero_infinity in (False, True):
        gradient, losses = with_gradient(jaxsp.ctc_loss, zero_infinity=zero_infinity)(*arguments)
        close(losses, [np.log(9), 0 if zero_infinity else np.inf, np.nan, np.nan])
        assert (
            gradient[0].any() and not gradient[1].any() and np.isnan(gradient[2:].sum((1, 2))).all()
        )


@pytest.mark.slow
def test_a_confident_loss_keeps_its_digits_and_half_precision_works():
    frames = np.repeat(np.arange(200) % 4, 3)
    logits, labels = 1000 + 12 * np.eye(4)[frames], np.array(collapsed(frames))
    with jax.enable_x64():
        truth = float(jaxsp.ctc_loss(logits, None, labels, None))
    assert 0 < truth < 0.02
    assert float(jaxsp.ctc_loss(logits, None, labels, None)) == pytest.approx(truth, rel=0.02)
    halved = jnp.asarray(logits - 1000, jnp.bfloat16)
    assert float(jaxsp.ctc_loss(halved, None, labels, None)) == pytest.approx(truth, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "classes"), [(np.uint8, 256), (np.int8, 200)])
def test_labels_and_tags_of_a_narrow_type(dtype, classes):
    joint, labels = np.random.default_rng(0).normal(size=(2, 3, classes)), np.array([100, 50])
    for function in [
        lambda labels: jaxsp.ctc_loss(joint[0], None, labels, None),
        lambda labels: jaxsp.rnnt_loss(joint, None, labels, None),
        lambda labels: jaxsp.log_partition(jaxsp.Lattice.rnnt(joint, labels)),
        lambda tags: jaxsp.log_probability(jaxsp.Chain(joint[:, 0], np.eye(classes)), tags),
    ]:
        assert -np.inf < function(labels.astype(dtype)) == function(labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "shape"), [(jaxsp.ctc_loss, (3, 4)), (jaxsp.rnnt_loss, (3, 2, 4))]
)
def test_a_frame_masked_by_a_huge_logit_is_uniform(loss, shape):
    gradient, logits = jax.jit(jax.grad(loss)), jnp.zeros(shape)
    close(*(gradient(x, None, np.array([1]), None) for x in (logits.at[0].set(-1e9), logits)))


def transducer_by_recursion(logits, logit_paddings, labels, label_paddings):
    """Graves's forward variables, one cell at a time. Only the logits may be traced."""

    def loss(logs, labels):
        @functools.cache
        def forward(t, u):
            ways = [forward(t - 1, u) + logs[t - 1, u, 0]] if t else []
            ways += [forward(t, u - 1) + logs[t, u - 1, labels[u - 1]]] if u else []
            return jax.nn.logsumexp(jnp.array(ways or [0.0]))

        return -forward(len(logs) - 1, len(labels)) - logs[-1, len(labels), 0]

    rows = zip(jax.nn.log_softmax(logits), logit_paddings, labels, label_paddings, strict=True)
    return jnp.array([loss(logs[a == 0], ids[b == 0]) for logs, a, ids, b in rows])


def test_rnnt_loss_agrees_with_graves_recursion():
    _, *rest = batch_of(1, 5, 3, 4, size=4)
    logits = np.random.default_rng(0).normal(size=(4, 5, 4, 4))
    truth = with_gradient(lambda logits: transducer_by_recursion(logits, *rest))(logits)
    rubbish, *rest = spoilt(logits, *rest)
    rubbish.swapaxes(1, 2)[:, 1:][rest[2] > 0] = np.nan
    jax.tree.map(close, with_gradient(jaxsp.rnnt_loss)(rubbish, *rest), truth)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="counts a CPU's memory")
def test_rnnt_loss_holds_no_second_array_of_logits():
    logits = jax.ShapeDtypeStruct((2, 60, 21, 512), np.float32)
    arguments = logits, np.zeros((2, 60)), np.ones((2, 20), int), np.zeros((2, 20))
    for function in (jax.jit(jaxsp.rnnt_loss), with_gradient(jaxsp.rnnt_loss)):
        compiled = function.lower(*arguments).compile({"xla_backend_optimization_level": 2})
        assert compiled.memory_analysis().temp_size_in_bytes < 4 * logits.size / 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "shape"), [(jaxsp.ctc_loss, (4, 3)), (jaxsp.rnnt_loss, (3, 3, 3))]
)
def test_second_derivatives_in_both_modes(loss, shape, float64):
    from jax.test_util import check_grads

    logits = np.random.default_rng(0).normal(size=shape)
    check_grads(jax.jit(lambda logits: loss(logits, None, np.array([1, 2]), None)), (logits,), 2)


def test_forced_alignment_is_the_likeliest_path_that_gives_the_labels():
    batch = batch_of(2, 6, 3, 3, size=16)
    batch[3][::4, 0] = 1  # label paddings may have holes too
    found = jax.device_get(jaxsp.forced_align(*spoilt(*batch)))
    assert np.isinf(found.score).any()
    for logits, paddings, labels, label_paddings, *aligned in zip(*batch, *found, strict=True):
        score, first, last, confidence, tokens = aligned
        wanted, frames = tuple(labels[label_paddings == 0]), np.flatnonzero(paddings == 0)
        ways = {w: s for w, s in frame_paths(logits, paddings).items() if collapsed(w) == wanted}
        if not ways:
            assert score == -np.inf and {*first, *last, *tokens} == {-1} and not confidence.any()
            continue
        best = max(ways, key=ways.get)
        close(score, ways[best])
        assert tuple(tokens[frames]) == best and np.all(tokens[paddings > 0] == -1)
        runs = itertools.groupby(frames, dict(zip(frames, best, strict=True)).get)
        chances, truth = np.exp(log_softmax(logits, axis=1)), np.tile([-1, -1, 0.0], (3, 1))
        spans = [(list(run), label) for label, run in runs if label]
        for place, (run, label) in zip(np.flatnonzero(label_paddings == 0), spans, strict=True):
            truth[place] = run[0], run[-1], chances[run, label].mean()
        close(np.column_stack([first, last, confidence]), truth)


@pytest.mark.slow
def test_both_agree_with_what_torchaudio_gives():
    """The figures are of its `rnnt_loss`, `forced_align` and `merge_tokens`, in version 2.8."""
    logits = 3 * np.sin(np.arange(480.0) ** 2).reshape(2, 12, 4, 5)
    labels, paddings = np.array([[1, 1, 3], [2, 3, 0]]), np.array([[0, 0, 0], [0, 0, 1]])
    late = np.arange(12) >= np.array([[12], [7]])
    close(jaxsp.rnnt_loss(logits, late, labels, paddings, blank_id=-1), [32.51923, 15.506])
    found = jaxsp.forced_align(logits[0, :, 0], None, labels[0], None)
    assert found.tokens.tolist() == [1, 1, 1, 1, 1, 0, 1, 1, 0, 3, 0, 0]
    close(np.column_stack(found[1:4]), [(0, 4, 0.53391), (6, 7, 0.38695), (9, 9, 0.02092)])


def transcripts(decoded):
    return [tuple(labels[labels >= 0]) for labels in np.asarray(decoded.labels)]


def test_greedy_decoding_collapses_the_best_path():
    logits, paddings, *rest = batch_of(3, 6, 1, 3)
    found = jaxsp.ctc_decode(spoilt(logits, paddings, *rest)[0], paddings, blank_id=1)
    paths = list(map(frame_paths, logits, paddings))
    assert transcripts(found) == [collapsed(max(ways, key=ways.get), 1) for ways in paths]
    assert found.length.tolist() == list(map(len, transcripts(found)))
    close(found.score, [max(ways.values()) for ways in paths])


def prefix_search(log_probs, width, bigrams):
    """Hannun et al.'s search. Each prefix has its scores after a blank and after a label."""
    beam = {(): (0, -np.inf)}
    for frame in log_probs:
        ways = collections.defaultdict(lambda: ([-np.inf], [-np.inf]))
        for prefix, scores in beam.items():
            last = prefix[-1] if prefix else 0
            ways[prefix][0].append(logsumexp(scores) + frame[0])
            ways[prefix][1].append(scores[1] + frame[last])
            for label in range(1, len(frame)):
                before = scores[0] if label == last else logsumexp(scores)
                ways[*prefix, label][1].append(before + frame[label] + bigrams[last, label])
        summed = {prefix: tuple(map(logsumexp, both)) for prefix, both in ways.items()}
        beam = dict(sorted(summed.items(), key=lambda item: -logsumexp(item[1]))[:width])
    return {prefix: logsumexp(scores) for prefix, scores in beam.items()}


@pytest.mark.parametrize("width", [pytest.param(1, marks=pytest.mark.slow), 4])
def test_a_beam_with_a_language_model_is_the_textbook_search(width, float64):
    logits, paddings, *rest = batch_of(4, 20, 1, 3)
    bigrams = np.random.default_rng(0).normal(size=(3, 3))

    def language_model(labels, length):
        return jnp.asarray(bigrams)[jnp.where(length > 0, labels[length - 1], 0)]

    rubbish = spoilt(logits / 2, paddings, *rest)[0]
    found = jaxsp.ctc_decode(rubbish, paddings, beam_width=width, language_model=language_model)
    for k, beam in enumerate(map(jaxsp.Transcript, *jax.device_get(found))):
        truth = prefix_search(log_softmax(logits[k, paddings[k] == 0] / 2, 1), width, bigrams)
        assert transcripts(beam) == list(truth)
        close(beam.score, list(truth.values()))


@pytest.mark.slow
def test_a_wide_beam_gives_each_transcript_its_whole_probability():
    logits, by_labels = np.random.default_rng(5).normal(size=(4, 3)), collections.defaultdict(list)
    for way, score in frame_paths(logits, np.zeros(4)).items():
        by_labels[collapsed(way)].append(score)
    found = jaxsp.ctc_decode(logits, beam_width=32)
    count = len(by_labels)
    close(
        found.score[:count], [logsumexp(by_labels.pop(key)) for key in transcripts(found)[:count]]
    )
    assert np.isneginf(found.score[count:]).all() and not found.length[count:].any()


LOGITS, LABELS = np.zeros((2, 5, 3)), np.ones((2, 2), int)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxsp.ctc_loss(LOGITS, [5, 4], LABELS, None), "From lengths"),
        (lambda: jaxsp.ctc_loss(LOGITS.swapaxes(0, 1), None, LABELS, None), "batch, frames"),
        (lambda: jaxsp.ctc_loss(LOGITS[:, :0], None, LABELS, None), "at least one frame"),
        (lambda: jaxsp.ctc_loss(LOGITS, None, 0 * LABELS, None), "not the blank"),
        (lambda: jaxsp.forced_align(LOGITS, None, 1.0 * LABELS, None), "must be integers"),
        (lambda: jaxsp.rnnt_loss(np.zeros((2, 5, 2, 3)), None, LABELS, None), "for 2 labels"),
        (lambda: jaxsp.ctc_decode(LOGITS, language_model=lambda *_: 0), "needs a beam_width"),
        (lambda: jaxsp.ctc_decode(LOGITS, beam_width=2, language_model=lambda *_: 0), "3 scores"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
