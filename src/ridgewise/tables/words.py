"""Free text: telling it from levels, and counting its words and their pieces."""

import re

import numpy as np
import pyarrow as pa
from scipy import sparse

from ridgewise.tables.categories import MISSING
from ridgewise.tables.roles import FEWEST_ROWS

# Terms are hashed, so a model needs no vocabulary. Words come before this position, and pieces after it.
WORD_TERMS = 2**22
_HASHING = {"n_features": WORD_TERMS, "alternate_sign": False}
_LONGEST_TEXT = 100_000
_SAMPLE = 500
# Scripts without spaces have about a word to each character or two.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|(?<!\w)[^\W\d_]{2,}(?!\w)")
_TOKEN = r"(?u)[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
_WORDS_OF_A_NAME, _WORDS_OF_A_SENTENCE, _MANY_SENTENCES = 2, 6, 50
# Longer texts have words enough: their pieces would add much time and little else.
_WORDS_OF_A_LONG_TEXT = 60


def _mean_words(texts: list[str]) -> float:
    sample = texts[:: 1 + len(texts) // _SAMPLE]
    return float(np.mean([len(_WORD.findall(text[:_LONGEST_TEXT])) for text in sample]))


def is_free_text(levels: list[str], counts: np.ndarray) -> bool:
    """Whether most rows have a phrase of their own, or there are many different sentences."""
    if levels[0] == MISSING:
        levels, counts = levels[1:], counts[1:]
    if len(levels) < FEWEST_ROWS:
        return False
    if 2 * (counts == 1).sum() >= counts.sum():
        return _mean_words(levels) >= _WORDS_OF_A_NAME
    return len(levels) > _MANY_SENTENCES and _mean_words(levels) >= _WORDS_OF_A_SENTENCE


def is_short(levels: list[str]) -> bool:
    """Whether the pieces of words are worth counting too."""
    return _mean_words(levels) < _WORDS_OF_A_LONG_TEXT


def count_terms(cells: pa.Array, pieces: bool) -> sparse.csr_array:
    """How often each row has each word, pair of words and, with `pieces`, run of 3 or 4 characters.

    A missing cell has one term of its own.
    """
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.feature_extraction.text import HashingVectorizer

    distinct, rows = np.unique(cells.indices.fill_null(-1).to_numpy(), return_inverse=True)
    texts = cells.dictionary.take(pa.array(distinct, mask=distinct < 0)).to_pylist()
    texts = [(text or "")[:_LONGEST_TEXT] for text in texts]
    words = HashingVectorizer(token_pattern=_TOKEN, ngram_range=(1, 2), norm=None, **_HASHING).transform(
        texts
    )
    others = FeatureHasher(input_type="string", **_HASHING).transform([] if text else [""] for text in texts)
    if pieces and any(texts):
        others = others + _count_pieces(texts)
    counts = sparse.csr_array(sparse.hstack([words, others], format="csr"))
    return counts[rows]


def _count_pieces(texts: list[str]) -> sparse.csr_array:
    """Each distinct word is cut up once, which is many times faster than cutting up each text."""
    from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

    splitter = CountVectorizer(analyzer=str.split)
    uses = splitter.fit_transform(texts)
    cutter = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), norm=None, **_HASHING)
    cut = cutter.transform(splitter.get_feature_names_out())
    # A product takes time for each column, so it gets only those that occur.
    terms, slots = np.unique(cut.indices, return_inverse=True)
    counts = sparse.csr_array(uses @ sparse.csr_array((cut.data, slots, cut.indptr))).sorted_indices()
    return sparse.csr_array((counts.data, terms[counts.indices], counts.indptr), (len(texts), WORD_TERMS))
