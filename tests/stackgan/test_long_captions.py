"""No text encoder cuts a caption without saying so."""

from types import SimpleNamespace

from zoo.architectures.text import WordEncoder

CAPTIONS = SimpleNamespace(captions=[["a b c", "a b c a b"], ["a b c a b c a"], ["a b c a"]])


def test_training_counts_the_cut_captions_and_names_a_limit_that_cuts_none(capfd):
    WordEncoder(width=8, max_words=4).prepare(CAPTIONS)
    said = capfd.readouterr().err
    assert "cuts 2 of 4" in said
    assert "max_words=7" in said
    WordEncoder(width=8, max_words=7).prepare(CAPTIONS)
    assert capfd.readouterr().err == ""


def test_sampling_counts_the_cut_sentences():
    encoder = WordEncoder(width=8, max_words=4)
    encoder.prepare(CAPTIONS)
    assert encoder.remarks(["a b c a"]) == []
    assert "cuts 1 of 2" in encoder.remarks(["a", "a b c a b"])[0]
