import random
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.text import letters
from nbpipeline.core.text.letters import Letters, spell
from nbpipeline.core.text.spans import grams, words
from nbpipeline.core.text.vocabulary import span_keys, token_keys
from tests.core.text.corpus import strings


def tokens(texts, split=words, min_length=1):
    found = Letters.of(strings(texts))
    starts, ends, offsets = split(found, min_length)
    return pa.ListArray.from_arrays(offsets, spell(found.codes, starts, ends)).to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Call NOW, it's free!", ["call", "now", "it's", "free"]),
        ("it’s 'quoted'", ["it's", "quoted"]),
        ("win £1000 on 07700900123", ["win", "£", "0", "on", "0"]),
        ("room12b", ["room", "0", "b"]),
        ("٣٤٥ １２３", ["0", "0"]),
        ("Ｆｒｅｅ 𝐩𝐫𝐢𝐳𝐞", ["free", "prize"]),
        ("fr\u200bee pri\u00adze", ["free", "prize"]),
        ("Cafe\u0301 CAFÉ Straße", ["café", "café", "strasse"]),
        ("Привет, мир", ["привет", "мир"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("안녕 세상", ["안녕", "세상"]),
        ("🎉🎉yes❤\ufe0f", ["🎉", "🎉", "yes", "❤"]),
        ("a\x00b\tc\r\nd", ["a", "b", "c", "d"]),
        ("代开增值税发票4533224", ["代开", "增值税", "发票", "0"]),
        ("代開增值稅發票4533224", ["代开", "增值税", "发票", "0"]),
        ("明天的meeting取消", ["明天", "的", "meeting", "取消"]),
        ("明天 一起 約個飯", ["明天", "一起", "约个饭"]),
        ("味道非常不错 价格便宜", ["味道", "非常", "不错", "价格便宜"]),
        ("?!", []),
    ],
)
def test_words(text, expected):
    assert tokens([text]) == [expected]


def test_short_words_can_be_dropped_but_numbers_stay():
    assert tokens(["a 7 of 請 查收"], min_length=2) == [["0", "of", "查收"]]


def test_grams_run_over_spaces_and_stop_at_the_row():
    first, second = tokens(["A  12", "b"], grams)
    padded = " a 0 "
    assert first == [padded[at : at + n] for n in (1, 2, 3, 4) for at in range(6 - n)]
    assert second == [" ", "b", " ", " b", "b ", " b "]


@pytest.mark.parametrize("split", [words, grams])
def test_missing_and_blank_rows_have_no_tokens(split):
    assert tokens([None, "", " \n\u200b"], split) == [[], [], []]
    assert tokens([], split) == []


@pytest.mark.parametrize("split", [words, grams])
def test_a_row_has_the_same_tokens_in_any_company(split):
    draw = random.Random(0)
    alphabet = "ab' 12\u0301\u200b£🎉，發票代开增值税明天"
    texts = ["".join(draw.choices(alphabet, k=draw.randrange(12))) for _ in range(300)]
    assert tokens(texts, split) == [tokens([text], split)[0] for text in texts]


@pytest.mark.parametrize("form", ["NFD", "NFKC", "NFKD"])
def test_equivalent_spellings_have_the_same_tokens(form):
    draw = random.Random(0)
    blocks = [(0x20, 0x530), (0x900, 0xE00), (0x1100, 0x1200), (0x1E00, 0x2200), (0x3040, 0x3190)]
    blocks += [(0xAC00, 0xAC40), (0xF900, 0xF940), (0xFF00, 0xFFF0)]
    texts = [
        "".join(chr(draw.randrange(*block)) for block in draw.choices(blocks, k=2) * 2)
        for _ in range(3000)
    ]
    assert tokens([normalize(form, text) for text in texts], grams) == tokens(texts, grams)


def test_only_the_start_of_an_endless_text_is_read(monkeypatch):
    monkeypatch.setattr(letters, "LONGEST_TEXT", 7)
    assert tokens(["one two three"]) == [["one", "two"]]


def test_stored_tokens_have_the_keys_of_tokens_in_text():
    found = Letters.of(strings(["né 發票 🎉 12", "𠮷x"]))
    starts, ends, _ = grams(found)
    stored = token_keys(spell(found.codes, starts, ends))
    np.testing.assert_array_equal(stored, span_keys(found.codes, starts, ends))


def test_distinct_tokens_get_distinct_numbers():
    pairs = [chr(0x4E00 + a) + chr(0x4E00 + b) for a in range(400) for b in range(400)]
    vocabulary = HashIndex(token_keys(strings(pairs)))
    found = vocabulary.find(token_keys(strings([*pairs, "unknown"])))
    np.testing.assert_array_equal(found, np.arange(len(pairs) + 1))
