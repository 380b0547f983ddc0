"""Abbreviations and legal forms in names and addresses, mostly in English, for the word CRF.

Saved weights were learned with these lists, so a change to them needs a new format version.
"""

import functools

import numpy as np
from jaxtyping import Bool, Int

from jaxsp.text.encoding import word_ids

# Each group counts as one word, though its letters are still aligned.
_SPELLINGS = """
    limited/ltd incorporated/inc corporation/corp company/co international/intl/internatl
    brothers/bros associates/association/assoc/assn manufacturing/mfg services/svcs service/svc
    management/mgmt group/grp holdings/hldgs national/natl department/dept university/univ
    institute/inst hospital/hosp center/centre/ctr government/govt laboratories/labs
    street/saint/st/str avenue/ave/av road/rd boulevard/blvd drive/doctor/dr lane/ln court/ct
    place/pl square/sq highway/hwy parkway/pkwy terrace/terr crescent/cres circle/cir plaza/plz
    apartment/apt suite/ste building/bldg floor/flr mount/mt fort/ft heights/hts
    first/1st second/2nd third/3rd fourth/4th fifth/5th sixth/6th seventh/7th eighth/8th ninth/9th
    junior/jr senior/sr professor/prof
"""
# These always count as the commonest words, whatever a corpus shows.
_LEGAL_FORMS = "limited incorporated corporation company llc llp plc pty gmbh sarl srl"
_BUCKETS = 2**14  # in a hash filter, which rules out most words before the binary search


@functools.cache
def _table() -> tuple[np.ndarray, ...]:
    """Sorted ids, what each counts as, whether it is a legal form, and the buckets they fill."""
    groups = [group.split("/") for group in _SPELLINGS.split()]
    forms = _LEGAL_FORMS.split()
    usual = {word: word for word in forms} | {word: group[0] for group in groups for word in group}
    ids, usual_ids = word_ids(list(usual)), word_ids(list(usual.values()))
    order = np.argsort(ids)
    filled = np.bincount(ids & (_BUCKETS - 1), minlength=_BUCKETS) > 0
    return ids[order], usual_ids[order], np.isin(list(usual.values()), forms)[order], filled


def look_up(
    words: Int[np.ndarray, " words"],
) -> tuple[Int[np.ndarray, " words"], Bool[np.ndarray, " words"]]:
    """The id that each word counts as, and whether it is a legal form."""
    ids, usual, is_form, may_be_known = _table()
    counted_as, forms = words.copy(), np.zeros(len(words), bool)
    tried = np.flatnonzero(may_be_known.take(words & (_BUCKETS - 1)))
    places = np.searchsorted(ids[:-1], words[tried])
    known = ids[places] == words[tried]
    counted_as[tried[known]], forms[tried[known]] = usual[places[known]], is_form[places[known]]
    return counted_as, forms
