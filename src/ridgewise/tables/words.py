"""Free text: telling it from levels, and counting its words and their pieces."""

import re

import numpy as np
import pyarrow as pa
from scipy import sparse

from ridgewise.tables.categories import MISSING
from ridgewise.tables.roles import FEWEST_ROWS

# Terms are hashed, so a model needs no vocabulary. Words come before this position, and pieces after it.
WORD_TERMS = 2**22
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
    options = {"n_features": WORD_TERMS, "alternate_sign": False}
    words = HashingVectorizer(token_pattern=_TOKEN, ngram_range=(1, 2), norm=None, **options).transform(texts)
    others = FeatureHasher(input_type="string", **options).transform([] if text else [""] for text in texts)
    if pieces:
        # Each distinct word is cut up once, which is many times faster than cutting up each text.
        vocabulary: dict[str, int] = {}
        split = [[vocabulary.setdefault(word, len(vocabulary)) for word in text.split()] for text in texts]
        starts = np.cumsum([0, *map(len, split)])
        if vocabulary:
            uses = sparse.csr_array((np.ones(starts[-1]), [word for own in split for word in own], starts))
            cutter = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), norm=None, **options)
            others = others + uses @ cutter.transform(list(vocabulary))
    counts = sparse.csr_array(sparse.hstack([words, others], format="csr"))
    counts.sort_indices()
    return counts[rows]
