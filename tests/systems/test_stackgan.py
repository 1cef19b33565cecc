import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import registry
from tests.datasets.birds import write_birds
from tests.support import same_weights, tiny
from zoo.architectures import PretrainedText, WordEncoder, text_models
from zoo.architectures.text import tokenize
from zoo.datasets import Shapes
from zoo.datasets.images import to_bytes
from zoo.metrics import CaptionVariety, ColourAgreement, ShapeAgreement, Subject

TINY = tiny("mi_stackgan")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return registry.train(TINY, tmp_path_factory.mktemp("runs") / "stackgan")


def test_the_published_generator_has_its_size_and_takes_a_third_branch():
    with torch.device("meta"):
        generator = registry.build("specs/mi_stackgan_char_cnn_rnn.json").generator
        larger = registry.build("specs/mi_stackgan.json", {"data.size": 256, "system.generator.branches": 3})
        images = larger.generator(torch.zeros(2, 228))[1]
        assert larger.discriminator(larger.discriminator.features(images), torch.zeros(2, 128)).shape == (2, 3, 2)
    assert sum(parameter.numel() for parameter in generator.parameters()) == 21_082_016
    assert [image.shape[-1] for image in images] == [64, 128, 256]


@pytest.mark.parametrize("ablation", ["mi_our1", "mi_rho0", "mi_global_only", "mi_local_only", "mi_info_nce"])
def test_each_ablation_trains_and_logs_the_estimates_that_it_has(ablation):
    row = registry.train(tiny("mi_stackgan", ablation), "run", {"train.steps": 1}).metrics[0]
    expected = {"mi_rho0": [False, False], "mi_global_only": [True, False], "mi_local_only": [False, True]}
    assert [row[f"{name}_information"] != 0 for name in ("global", "local")] == expected.get(ablation, [True, True])


def test_a_run_resumes_to_the_same_bits(run):
    registry.train(TINY, "run", {"train.steps": 1})
    assert same_weights(registry.load(registry.train(TINY, "run")), registry.load(run))


def test_each_sentence_gives_one_image_whatever_stands_beside_it(run):
    system = registry.load(run, precision="fp32")
    images = system.sample(text=["a red circle", "a blue square"], seed=3)
    assert images.shape == (2, 3, 16, 16)
    assert_close(images[:1], system.sample(text="A RED circle!", seed=3))
    assert not torch.equal(images[1], system.sample(2, text="a red circle", seed=3)[1])
    assert len(system.sample()) == 16
    with pytest.raises(registry.ZooError, match="none of them empty"):
        system.sample(text=["a red circle", " "])


def test_the_command_draws_a_sentence_and_reports_unseen_words(run, zoo, capsys):
    assert json.loads(zoo("sample", run.weights, "--text", "a red circle", "--out", "drawn", "--json"))["images"] == 1
    expected = to_bytes(registry.load(run).sample(text=["a red circle, mauve"]))
    assert "never seen these words, and ignores them: mauve" in capsys.readouterr().err
    np.testing.assert_array_equal(Image.open("drawn/00000.png"), expected[0].permute(1, 2, 0).cpu())


def test_words_are_split_in_any_script():
    assert tokenize("Ｒed, CAFÉ au-lait 小鸟 पक्षी") == ["red", "café", "au", "lait", "小", "鸟", "पक्षी"]


def test_the_word_encoder_keeps_the_commonest_words_and_ignores_padding():
    encoder = WordEncoder(width=8, vocabulary=3, max_words=6, cut=True).eval()
    encoder.prepare(Shapes(count=50).split("train"))
    assert list(encoder.numbers) == ["a", "on", "background"]
    tokens = encoder.read(["on a background"])
    assert_close(encoder(tokens), encoder(tokens[:, :3]))
    short, longer = encoder.words(["on a hill"]), encoder.words(["on a hill", "a " * 7])
    assert (short[1].tolist(), longer[1][0].tolist()) == ([[True, True, False]], [True, True, *[False] * 4])
    assert_close(short[0], longer[0][:1, :3])
    assert "first 6 words" in encoder.remarks(["a " * 7])[0]


def test_a_model_on_precomputed_embeddings_says_why_it_cannot_read(zoo):
    data = {"type": "cub", "root": write_birds(), "size": 16, "embeddings": True}
    changes = {"data": data, "system.text_encoder": {"type": "precomputed_text"}, "metrics.agreement": "$remove"}
    registry.train(TINY, "run", changes)
    assert "trained on precomputed embeddings" in zoo("sample", "run", "--text", "a bird", status=2)
    assert json.loads(zoo("sample", "run", "--json"))["images"] == 16
    with pytest.raises(registry.SpecError, match='text_encoder.type.*set "embeddings": true'):
        registry.train(TINY, "other", changes | {"data.embeddings": False})


def test_data_without_captions_is_refused():
    with pytest.raises(registry.SpecError, match="the data has no captions"):
        registry.train(TINY, "run", data=f"image_folder:{write_birds()}")
    assert not Path("run").exists()


def test_a_sentence_encoder_understands_caches_and_is_checked(minilm, monkeypatch):
    encoder = PretrainedText(model=minilm)
    bird, twin, car = encoder.read(["a small red bird", "a little crimson songbird", "the stock market fell today"])
    assert bird @ twin > bird @ car + 0.3
    assert_close(bird, encoder.read(["a small red bird"])[0])

    changes = {"system.text_encoder": {"type": "pretrained_text", "model": minilm}}
    system = registry.load(registry.train(TINY, "run", changes), device="cpu")
    captions = sorted({caption for (caption,) in Shapes(count=100, hide_combinations=True).split("train").captions})
    embeddings = system.text_encoder(system.text_encoder.read(captions))
    assert (embeddings.mean(0).abs().max().item(), embeddings.square().mean().item()) == pytest.approx((0, 1), abs=1e-3)
    assert system.sample(text="a sentence of my own").isfinite().all()

    with monkeypatch.context() as patch:
        patch.delattr(PretrainedText, "_embed")
        registry.train(
            TINY | {"metrics": {"variety": "$remove", "agreement": "$remove"}}, "run", changes | {"train.steps": 4}
        )
    system.text_encoder.trained_with = "another"
    with pytest.raises(registry.ZooError, match="not the text model"):
        system.sample(text="a bird")
    with pytest.raises(registry.ZooError, match='"width" to 384'):
        PretrainedText(model=minilm, width=512).read(["a bird"])


def test_clip_gives_its_pooled_output():
    import transformers

    letters = [*"abc", *(f"{letter}</w>" for letter in "abc"), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(vocab={letter: i for i, letter in enumerate(letters)}, merges=[])
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = small | {"vocab_size": 8, "bos_token_id": 6, "eos_token_id": 7}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=small)).eval()
    for part in (model, tokenizer):
        part.save_pretrained("clip")
    text_models.load_text_model.cache_clear()
    expected = model.text_model(**tokenizer(["ab c"], return_tensors="pt")).pooler_output[0]
    assert_close(PretrainedText(model="clip", width=8).read(["ab c", "a b c a b"])[0], expected / expected.norm())

    run = registry.train(TINY, "run", {"system.text_encoder": {"type": "pretrained_text", "model": "clip", "width": 8}})
    assert str(Path.cwd()).encode() not in run.weights.read_bytes()
    assert registry.load(run).sample(text="a cab").isfinite().all()


def as_the_data(system, data, wrongly=False):
    """Makes a system return the real image of each caption, or that of another."""

    def sample_for(split, numbers, seed):
        return split.batch(split.texts(np.array(numbers) + wrongly)["index"])["image"]

    system.sample_for = sample_for
    return Subject(system, data, replaced=True)


@pytest.mark.parametrize("wrongly", [False, True])
def test_agreement_is_high_for_the_real_images_and_chance_for_others(run, minilm, wrongly):
    subject = as_the_data(registry.load(run), Shapes(count=750, hide_combinations=True), wrongly)
    scores = {score.name: score.value for score in ShapeAgreement()(subject)}
    assert scores["colour_right"] == pytest.approx(1 / 6 if wrongly else 1, abs=0.08)
    assert scores["position_right[unseen]"] == pytest.approx(1 / 9 if wrongly else 1, abs=0.15)
    drawn, real = ColourAgreement(encoder=PretrainedText(model=minilm))(subject)
    assert real.value > 0.8
    assert drawn.value == pytest.approx(0.5 if wrongly else real.value, abs=0.07)


def test_variety_sees_z_and_not_the_conditioning_noise(run):
    system, data = registry.load(run), Shapes(size=16, count=100, hide_combinations=True)
    assert CaptionVariety()(Subject(system, data))[0].value > 0
    system.generator.project[0].weight.data[:, 4:] = 0
    assert CaptionVariety()(Subject(system, data))[0].value == 0
