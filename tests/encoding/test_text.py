from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densa.encoding.text import hashed_ngrams, words_of, words_per_cell


def ngrams(cell):
    words = words_of(cell)
    runs = {
        f" {w} "[n : n + size] for w in words for size in (3, 4) for n in range(len(w) + 3 - size)
    }
    return {*runs, *((word,) for word in words), *pairwise(words)}


@given(st.lists(st.text("abcé 咖啡,😀", max_size=20), min_size=2, max_size=5))
def test_cells_share_as_many_hashes_as_ngrams(cells):
    owners, hashes = hashed_ngrams(cells)
    found = [set(hashes[owners == n].tolist()) for n in range(len(cells))]
    assert list(map(len, found)) == [len(ngrams(cell)) for cell in cells]
    assert len(found[0] & found[1]) == len(ngrams(cells[0]) & ngrams(cells[1]))


@given(st.lists(st.text(st.characters()), max_size=4))
def test_a_cell_does_not_depend_on_its_neighbours(cells):
    owners, hashes = hashed_ngrams(cells)
    for number, cell in enumerate(cells):
        assert hashes[owners == number].tolist() == hashed_ngrams([cell])[1].tolist()


def test_case_width_and_punctuation_do_not_count():
    assert (
        words_of("STRASSE, \uff21\uff22!好喝")
        == words_of("straße ab 好 喝")
        == ["strasse", "ab", "好", "喝"]
    )


@pytest.mark.parametrize(
    ("marked", "bare"), [("C#", "C"), (".NET", "NET"), ("A-", "A"), ("ok :(", "ok")]
)
def test_punctuation_that_makes_another_word_adds_one_ngram(marked, bare):
    with_mark, without = (
        set(hashed_ngrams([f"we like {cell}, too"])[1]) for cell in (marked, bare)
    )
    assert with_mark > without and len(with_mark - without) == 1


def test_half_width_letters_count_as_words():
    assert words_per_cell(["ﾃﾚﾋﾞｶﾒﾗｹｰｽ"]) == words_per_cell(["テレビカメラケース"]) > 3
