"""The tokeniser, the agent and the denoiser against their plain forms."""

from itertools import permutations

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import registry
from tests.oracles import m2dm as literal
from tests.support import TINY_AGENT, gradients, gradients_of, normal, randomised, tiny
from zoo.architectures.quantizer import Codebook
from zoo.architectures.sequences import Layout
from zoo.conditioners.guidance import Guidance
from zoo.losses import CodeOrthogonality, Reinforce
from zoo.motion.rotations import turned
from zoo.systems.infilling import stitched
from zoo.systems.token_agent import choice_log_probability, drawn_order

CPU = torch.device("cpu")
BOUND = {"system.losses.denoise.type": "variational_bound"}
CAPTIONS = ["a person walks", "a person", "runs"]

seeds = st.integers(0, 1000)


def built(*ablations, **overrides):
    system = randomised(registry.build(tiny("m2dm", *ablations), overrides))
    system.text_encoder.set_extra_state({"words": ["a", "person", "walks", "runs"]})
    system.counts.copy_(torch.arange(system.codes) ** 3)
    return system


def batch_of(lengths, padding=0.0):
    features = normal(len(lengths), max(lengths), 263)
    for row, length in zip(features, lengths, strict=True):
        row[length:] = padding
    return {"features": features, "frames": lengths, "caption": CAPTIONS[: len(lengths)]}


@given(seeds, st.floats(1e-3, 1e3), st.booleans())
def test_quantisation_finds_the_nearest_code_and_ignores_length(seed, scale, normalize):
    codebook, vectors = randomised(Codebook(codes=20, width=3, normalize=normalize), seed), normal(30, 3, seed=seed + 1)
    unit = F.normalize if normalize else torch.clone
    nearest = torch.cdist(unit(vectors), unit(codebook.weight)).argmin(1)
    assert torch.equal(codebook.nearest(vectors * (scale if normalize else 1)), nearest)


@given(st.integers(2, 40), st.integers(1, 12), seeds)
def test_the_orthogonality_penalty_is_the_printed_one_less_its_floor(count, width, seed):
    codes = normal(count, width, seed=seed, dtype=torch.float64)
    printed = (F.normalize(codes) @ F.normalize(codes).T - torch.eye(count)).square().sum()
    found = CodeOrthogonality()(codes * codes[:, :1].exp())
    assert found >= -1e-12
    assert float(found * count) == pytest.approx(float(printed) - max(count * (count - width) / width, 0), abs=1e-9)
    assert float(CodeOrthogonality()(torch.eye(width).repeat(3, 1))) == pytest.approx(0, abs=1e-6)


def test_only_codes_that_stay_unused_move_onto_candidates():
    codebook, candidates = Codebook(codes=4, width=2, patience=2), normal(2, 2)
    before = codebook.weight.detach().clone()
    codebook.reset_dead(torch.tensor([0, 3, 0, 0]), candidates)
    assert torch.equal(codebook.weight, before)
    codebook.reset_dead(torch.tensor([0, 0, 0, 0]), candidates)
    assert torch.equal(codebook.weight, torch.stack([candidates[0], before[1], candidates[1], before[3]]))
    assert codebook.idle.tolist() == [0, 1, 0, 2]  # the last waits for a candidate


def test_each_tokeniser_loss_reaches_only_its_own_side():
    tokenizer = built().tokenizer.requires_grad_()
    tensors, _ = gradients(tokenizer, batch_of([9, 16]))
    sides = [tokenizer.autoencoder.read.weight, tokenizer.codebook.weight, tokenizer.autoencoder.write.weight]
    for name, expected in {"reconstruction": [1, 0, 1], "codebook": [0, 1, 0], "commitment": [1, 0, 0]}.items():
        fresh, term = tokenizer.tensors(tokenizer, tensors.batch, tensors.draws), tokenizer.terms[name]
        found = torch.autograd.grad(term({n: getattr(fresh, n) for n in term.needs})[None], sides, allow_unused=True)
        assert [gradient is not None for gradient in found] == expected


@pytest.mark.parametrize("part", ["tokenizer", "agent", "static", "dynamic"])
def test_padding_changes_no_loss(part):
    system = built(**BOUND) if part == "static" else built("m2dm_dynamic", **TINY_AGENT)
    if part in ("tokenizer", "agent"):
        system = getattr(system, part)
        for network in system.phases[0]:
            system.get_submodule(network).requires_grad_()
    _, plain = gradients(system, batch_of([23, 6, 14]))
    _, littered = gradients(system, batch_of([23, 6, 14], padding=99.0))
    torch.testing.assert_close(littered, plain)


@pytest.mark.parametrize("stride", [1, 3, 4])
def test_a_clip_is_coded_the_same_alone_and_beside_longer_ones(stride):
    tokenizer, lengths = built(**{"stages.tokenizer.system.autoencoder.stride": stride}).tokenizer, [23, 1, 14]
    features, frames = batch_of(lengths, padding=99.0)["features"], Layout(lengths, CPU)
    together = tokenizer.from_tokens(tokenizer.to_tokens(features, frames), frames)
    for row, length in enumerate(lengths):
        own = Layout([length], CPU)
        alone = tokenizer.from_tokens(tokenizer.to_tokens(features[row : row + 1, :length], own), own)
        torch.testing.assert_close(together[row, :length], alone[0])


def test_a_sample_does_not_depend_on_the_others():
    system = built()
    system.precision = "fp32"
    together = system.sample(text=CAPTIONS, frames=[30, 9, 17], seed=4)
    alone = system.sample(1, text=CAPTIONS, frames=[30, 9, 17], seed=4, first=1)
    torch.testing.assert_close(alone[0], together[1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_packed_step_gives_the_literal_loss_and_gradients(seed):
    system = built(**BOUND, **{"system.denoiser.layers": 2, "system.text_dropout": 0})
    tensors, logged = gradients(system, batch_of([43, 12, 27]), seed)
    layout, plain = tensors._layout, literal.LiteralDenoiser(system.denoiser)
    x0, xt = layout.pad(tensors.tokens), layout.pad(tensors.corrupted)
    share = (system.counts + 1) / (system.counts + 1).sum()
    logits = plain(xt, layout.valid, tensors.t, *system.text_encoder.words(CAPTIONS))
    loss = literal.bound(logits, x0, xt, layout.valid, tensors.t, 5, share.log() / (share @ share.log()))
    loss.backward()
    torch.testing.assert_close(logged["denoise"], loss.detach())
    torch.testing.assert_close(gradients_of(system.denoiser), {name: w.grad for name, w in plain.weights.items()})


def test_guidance_extrapolates_log_probabilities():
    system, layout, x = built(), Layout([3, 2], CPU), torch.tensor([1, 16, 4, 16, 16])
    with torch.no_grad():
        text, null, guided = (
            system.predictor(sentences and {"caption": sentences}, layout, Guidance(guidance))(x, 3).log_softmax(1)
            for sentences, guidance in [(CAPTIONS[:2], 1), (None, 1), (CAPTIONS[:2], 3)]
        )
    assert (text - null).abs().max() > 1e-3
    torch.testing.assert_close(guided, (null + 3 * (text - null)).log_softmax(1))


def test_choices_without_replacement_have_the_chances_that_the_agent_reckons():
    logits, orders = normal(1, 4), torch.tensor(list(permutations(range(4))))[:, None]
    drawn = drawn_order(logits, torch.rand(60_000, 1, 4, generator=torch.Generator().manual_seed(0)))
    for order, log_chance in zip(orders, choice_log_probability(logits, orders, torch.tensor([2])), strict=True):
        share = (drawn[:, 0, :2] == order[0, :2]).all(1).double().mean()
        assert float(share) == pytest.approx(float(log_chance.exp()), abs=0.006)


def test_reinforce_is_unbiased():
    logits, rewards = normal(3).requires_grad_(), torch.tensor([1.0, -2.0, 5.0])
    (exact,) = torch.autograd.grad(-logits.softmax(0) @ rewards, logits)
    pairs, log_chances = torch.cartesian_prod(*[torch.arange(3)] * 2), logits.log_softmax(0)
    losses = [log_chances[p].sum().exp().detach() * Reinforce()(log_chances[p, None], rewards[p, None]) for p in pairs]
    torch.testing.assert_close(torch.autograd.grad(sum(losses), logits)[0], exact)


def test_dropped_tokens_take_the_nearest_kept_one():
    agent, frames = built("m2dm_dynamic", **TINY_AGENT).agent, Layout([24], CPU)
    features = agent.tokenizer.from_tokens(torch.tensor([2, 2, 2, 5, 5, 5]), frames)
    order, tokens = torch.tensor([[[4, 1, 0, 2, 3, 5]], [[0, 2, 1, 3, 4, 5]]]), torch.tensor([7, 2, 9, 3, 5, 1])
    right, wrong = agent.errors(tokens, order, torch.tensor([2]), features, frames)
    assert right < 1e-10 < 1e-4 < wrong


@given(seeds, st.floats(-np.pi, np.pi))
def test_stitching_undoes_a_turn_and_a_shift(seed, angle):
    motion, kept = normal(12, 22, 3, seed=seed), torch.tensor([0, 1, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0]).bool()
    given = turned(motion, torch.tensor(angle)) + normal(3)
    torch.testing.assert_close(stitched(motion, given * kept[:, None, None], kept), given, atol=1e-4, rtol=0)
