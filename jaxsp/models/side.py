"""What edits and features can see of each string of a pair."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxsp.text.encoding import Text, word_ids
from jaxsp.text.encoding import encode as encode  # jaxsp.models exports it from here
from jaxsp.text.symbols import Kind, Symbols, code_of

KINDS = len(Kind) - 1


def symbol_names(alphabet: Symbols | None) -> list[str]:
    """What each value of `Side.symbol` stands for."""
    return [*(alphabet or ""), *(f"other {kind.name.lower()}" for kind in list(Kind)[1:])]


def require_one_pair(x: Any, y: Any, encoder: str) -> None:
    for text in (x, y):
        if not hasattr(text, "code"):
            raise ValueError(
                f"A model takes encoded strings, not a {type(text).__name__}. Use {encoder}."
            )
        if np.ndim(text.code) != 1:
            raise ValueError("A model takes one encoded pair. Use jax.vmap for a batch.")


class Side:
    """One string of a pair. Each array has an entry for each position 0 to n.

    Entry i describes the last character that an edit ending at i consumed. Arrays are computed on
    first use, so those that a model does not read cost nothing.
    """

    other: "Side"

    def __init__(self, text: Text, alphabet: Symbols, lexicon: Sequence[str]) -> None:
        self._text, self._alphabet, self._lexicon = text, alphabet, lexicon
        self.length = text.length
        self.size = np.shape(text.code)[-1] - 1
        self.position = jnp.arange(self.size + 1, dtype=jnp.int32)

    @classmethod
    def pair(
        cls, x: Text, y: Text, alphabet: Symbols = "", lexicon: Sequence[str] = ()
    ) -> tuple["Side", "Side"]:
        require_one_pair(x, y, "jaxsp.models.encode")
        left, right = cls(x, alphabet, lexicon), cls(y, alphabet, lexicon)
        left.other, right.other = right, left
        return left, right

    def _inside(self, array: Array, outside: int) -> Array:
        return jnp.where((self.position > 0) & (self.position <= self.length), array, outside)

    @cached_property
    def code(self) -> Int[Array, " n+1"]:
        """Unicode code points; -1 outside the string."""
        return self._inside(self._text.code, -1)

    @cached_property
    def next_code(self) -> Int[Array, " n+1"]:
        return jnp.pad(self.code[1:], (0, 1), constant_values=-1)

    @cached_property
    def previous_code(self) -> Int[Array, " n+1"]:
        return jnp.pad(self.code[:-1], (1, 0), constant_values=-1)

    @cached_property
    def kind(self) -> Int[Array, " n+1"]:
        return self._inside(self._text.kind.astype(jnp.int32), Kind.NONE.value)

    @property
    def is_letter(self) -> Bool[Array, " n+1"]:
        return self.kind == Kind.LETTER.value

    @property
    def is_digit(self) -> Bool[Array, " n+1"]:
        return self.kind == Kind.DIGIT.value

    @property
    def is_space(self) -> Bool[Array, " n+1"]:
        return self.kind == Kind.SPACE.value

    @property
    def is_punctuation(self) -> Bool[Array, " n+1"]:
        return self.kind == Kind.PUNCTUATION.value

    @property
    def at_end(self) -> Bool[Array, " n+1"]:
        return self.position == self.length

    @cached_property
    def symbol(self) -> Int[Array, " n+1"]:
        """The index in the model's alphabet. Indices past it are classes of unseen character."""
        unseen = len(self._alphabet) + jnp.maximum(self.kind - 1, 0)
        return _index_in(np.array(list(map(code_of, self._alphabet)), np.int32), self.code, unseen)

    @cached_property
    def in_word(self) -> Bool[Array, " n+1"]:
        return self.kind >= Kind.LETTER.value

    @cached_property
    def word(self) -> Int[Array, " n+1"]:
        """The id of the word that the character is in or follows; 0 if there is none."""
        return self._inside(self._text.word, 0)

    @cached_property
    def word_starts(self) -> Bool[Array, " n+1"]:
        """Where the next character begins a word. Use it as the span of a word edit."""
        return jnp.pad(self.in_word[1:], (0, 1)) & ~self.in_word

    @cached_property
    def word_ends(self) -> Bool[Array, " n+1"]:
        """Where a word ends, counting the spaces and punctuation after it as its part."""
        return (self.word_starts | self.at_end) & (self.word != 0)

    @cached_property
    def word_in_other(self) -> Bool[Array, " n+1"]:
        return jnp.any(self.word[:, None] == self.other.word, axis=1) & (self.word != 0)

    @cached_property
    def lexicon_index(self) -> Int[Array, " n+1"]:
        """The word's index in the model's lexicon, or the lexicon's length."""
        return _index_in(word_ids(self._lexicon), self.word, len(self._lexicon))

    @property
    def word_in_lexicon(self) -> Bool[Array, " n+1"]:
        return self.lexicon_index < len(self._lexicon)

    def last(self, where: Bool[Array, " n+1"]) -> Int[Array, " n+1"]:
        """For each position, the last one up to it where a condition holds; 0 if there is none."""
        return jax.lax.cummax(jnp.where(where, self.position, 0))

    @cached_property
    def word_first(self) -> Int[Array, " n+1"]:
        """The position of the word's first character."""
        return self.last(jnp.pad(self.word_starts[:-1], (1, 0)))

    @cached_property
    def word_last(self) -> Int[Array, " n+1"]:
        """The position of the word's last character, up to here."""
        return self.last(self.in_word)


def _index_in(known: np.ndarray, values: Array, default: Array | int) -> Array:
    if len(known) > 64:
        order = np.argsort(known).astype(np.int32)
        place = jnp.minimum(jnp.searchsorted(known[order], values), len(known) - 1)
        return jnp.where(jnp.array(known[order])[place] == values, jnp.array(order)[place], default)
    # A chain of selects fuses into one vectorised loop; a search or a gather does not.
    index = jnp.broadcast_to(default, values.shape).astype(jnp.int32)
    for number, value in enumerate(known):
        index = jnp.where(values == value, number, index)
    return index
