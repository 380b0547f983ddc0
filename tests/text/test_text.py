import numpy as np
import pytest

from jaxsp._runtime.budget import Budget
from jaxsp.text.buckets import plan_batches
from jaxsp.text.encoding import Pool, encode, word_ids
from jaxsp.text.symbols import Kind, normalize_all
from jaxsp.text.vocabulary import look_up


def test_each_character_has_its_code_class_and_word():
    text = encode("a1, 😀 a1")
    assert text.code[1:].tolist() == list(map(ord, "a1, 😀 a1"))
    assert [Kind(k).name[0] for k in text.kind[1:]] == list("LDPSSSLD")
    a1, emoji = word_ids(["a1", "😀"])
    assert text.word.tolist() == [0, *[a1] * 4, *[emoji] * 2, *[a1] * 2]


def test_word_ids_tell_anagrams_and_near_words_apart():
    words = [a + b + c for a in "abcdefgh12" for b in "abcdefgh12" for c in ["", *"abcdefgh12"]]
    assert len(set(word_ids(words))) == len(words)


def test_tokens_get_distinct_codes():
    batch = encode([["tʃ", "a", 17], ["t", "ʃ", "tʃ"]])
    assert batch.length.tolist() == [3, 3]
    assert batch.code[0, 1] == batch.code[1, 3]
    assert len(set(batch.code[:, 1:].ravel())) == 5


def test_normalising_composes_accents_and_keeps_vowel_signs():
    assert normalize_all(["  JOSE\u0301\t x "]) == ["josé x"]
    assert normalize_all(["किताब"]) != normalize_all(["कतब"])


def test_a_string_is_never_cut_to_fit():
    with pytest.raises(ValueError, match="string 1 has length 3"):
        encode(["a", "abc"], size=2)


def test_frequent_words_and_symbols():
    pool = Pool(["b ltd", "a ltd.", "ltd a", ""])
    assert pool.frequent_words(5) == ("ltd", "a")
    assert pool.frequent_symbols(4) == " dlt"


def test_batches_hold_every_pair_once_in_few_shapes():
    x, y = np.random.default_rng(0).geometric(0.05, (2, 5000)) - 1
    x[0] = y[0] = 5000
    plan = plan_batches(x, y, Budget(1024, 2**23, 1e7))
    assert sorted(np.concatenate([batch.pairs for batch in plan])) == list(range(5000))
    for batch in plan:
        assert x[batch.pairs].max() <= batch.x_size and y[batch.pairs].max() <= batch.y_size
        assert len(batch.pairs) <= batch.rows <= 1024
    assert len({batch[1:] for batch in plan}) <= 6
    assert [len(batch.pairs) for batch in plan if batch.x_size >= 5000] == [1]


def test_whatever_the_data_batches_come_from_one_small_set_of_shapes():
    rng, shapes = np.random.default_rng(0), set()
    for _ in range(300):
        lengths = rng.integers(0, rng.integers(1, 129, (2, 1)), (2, int(2 ** rng.uniform(0, 13))))
        shapes |= {batch[1:] for batch in plan_batches(*lengths, Budget(1024, 2**23, 1e7))}
    assert len(shapes) <= 12  # four sizes, with three numbers of rows


def test_abbreviations_count_as_their_words_and_others_as_themselves():
    short, is_form = look_up(word_ids(["st", "ltd", "gmbh", "stet", "zzz"]))
    assert short.tolist() == word_ids(["street", "limited", "gmbh", "stet", "zzz"]).tolist()
    assert is_form.tolist() == [False, True, True, False, False]
