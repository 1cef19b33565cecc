"""No text encoder cuts a caption without saying so."""

from types import SimpleNamespace

import pytest

from zoo.architectures.pretrained_text import PretrainedText
from zoo.architectures.text import WordEncoder

CAPTIONS = SimpleNamespace(captions=[["a b c", "a b c a b"], ["a b c a b c a"], ["a b c a"]])


def test_training_counts_the_cut_captions_and_names_a_limit_that_cuts_none(capfd):
    WordEncoder(width=8, max_words=4, cut=True).prepare(CAPTIONS)
    said = capfd.readouterr().err
    assert "cuts 2 of 4" in said
    assert "max_words=7" in said
    WordEncoder(width=8, max_words=7).prepare(CAPTIONS)
    assert capfd.readouterr().err == ""


def test_training_captions_are_read_whole_by_default_and_older_weights_keep_their_limit():
    trained, loaded, older = (WordEncoder(width=8, max_words=4) for _ in range(3))
    trained.prepare(CAPTIONS)
    loaded.load_state_dict(trained.state_dict())
    older.load_state_dict(trained.state_dict() | {"_extra_state": {"words": ["a", "b", "c"]}})
    assert loaded.read(["a b c a b c a"]).tolist() == [[2, 3, 4, 2, 3, 4, 2]]
    assert older.read(["a b c a b c a"]).tolist() == [[2, 3, 4, 2]]


def test_sampling_counts_the_cut_sentences():
    encoder = WordEncoder(width=8, max_words=4, cut=True)
    encoder.prepare(CAPTIONS)
    assert encoder.remarks(["a b c a"]) == []
    assert "cuts 1 of 2" in encoder.remarks(["a", "a b c a b"])[0]


def test_a_pretrained_encoder_counts_the_captions_over_its_limit(tmp_path, capfd):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=6, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    transformers.BertTokenizer(vocab={word: k for k, word in enumerate(words)}).save_pretrained(tmp_path)
    PretrainedText(model=str(tmp_path), width=8).prepare(CAPTIONS)
    assert "first 6 tokens of a sentence. That cuts 2 of 4" in capfd.readouterr().err
