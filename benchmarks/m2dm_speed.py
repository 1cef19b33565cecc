"""M2DM's quantiser beside vector-quantize-pytorch, and its second stage beside the tests' literal transcription."""

import sys

import numpy as np
import torch
import torch.nn.functional as F
from vector_quantize_pytorch import VectorQuantize

import registry
from benchmarks.timing import BF16, DEVICE, compare, print_machine, tuned
from tests.oracles import m2dm as literal
from zoo.architectures.quantizer import Codebook, token_counts
from zoo.architectures.sequences import Layout
from zoo.core.randomness import Draws
from zoo.losses import CodebookMSE, CodeOrthogonality, Commitment
from zoo.training.learner import Learner

VECTORS, CODE_DIM = 256 * 16, 32
CLIPS, SAMPLES, SAMPLING_STEPS = 32, 8, 10
CAPTION = "a person walks forward slowly and then turns to the left"
PRECISIONS = {"literal, fp32": False} | ({"literal, bf16": True} if BF16 else {})


def quantiser(codes):
    vectors, weights = torch.randn(VECTORS, CODE_DIM, device=DEVICE, requires_grad=True), torch.ones(VECTORS) / VECTORS
    codebook, weights = Codebook(codes=codes, width=CODE_DIM).to(DEVICE), weights.to(DEVICE)
    settings = {"commitment_weight": 0.25, "orthogonal_reg_weight": 1e-4, "dead_code_threshold_ratio": 0.1}
    peer = VectorQuantize(CODE_DIM, codes, use_cosine_sim=True, rotation_trick=False, **settings).to(DEVICE)

    def ours():
        unit = codebook.scaled(vectors)
        tokens = codebook.nearest(unit)
        chosen = codebook(tokens)
        loss = CodebookMSE()(unit, chosen, weights) + 0.25 * Commitment()(unit, chosen, weights)
        ((unit + (chosen - unit).detach()).mean() + loss + 1e-4 * CodeOrthogonality()(codebook.weight)).backward()
        codebook.reset_dead(token_counts(tokens, codes), unit.detach()[::16])

    def theirs():
        chosen, _, loss = peer(vectors[None])
        (chosen.mean() + loss).backward()

    title = f"M2DM: the quantiser, forward and backward, K = {codes:,}, {VECTORS:,} vectors"
    compare(title, ours, {"vector-quantize-pytorch": theirs}, rounds=5)


def second_stage(codes):
    """Both sides tokenise and embed the words with our modules, so only the denoiser and the diffusion differ."""
    words = {"type": "word_encoder", "width": 512, "max_words": 20}
    changes = {"stages.tokenizer.system.codebook.codes": codes, "system.text_encoder": words}
    system = registry.build("specs/m2dm.json", changes).to(DEVICE)
    system.text_encoder.set_extra_state({"words": CAPTION.split()})
    system.counts.random_(1000)
    by_code = system.importance(torch.arange(codes, device=DEVICE), Layout([codes], DEVICE))
    lengths = (4 * np.random.default_rng(0).integers(10, 50, CLIPS)).tolist()  # HumanML3D's range
    batch = {"features": torch.randn(CLIPS, max(lengths), 263, device=DEVICE), "frames": lengths}
    batch["caption"] = [CAPTION] * CLIPS
    learner, frames = Learner(system, system.spec.train), Layout(lengths, DEVICE)

    def literal_step(tune):
        denoiser, layout = literal.LiteralDenoiser(system.denoiser), frames.grouped(4)
        optimizer = torch.optim.Adam(denoiser.weights.values(), 1e-4)

        def work():
            t = torch.randint(1, 101, (CLIPS,), device=DEVICE)
            with tuned(tune):
                x0 = layout.pad(system.tokenizer.encode(batch["features"], frames))
                keep, mask, each = literal.cumulative(t[:, None], 100, by_code[x0], codes)
                marginal = torch.cat([keep[..., None] * F.one_hot(x0, codes) + each[..., None], mask[..., None]], 2)
                xt = torch.multinomial(marginal.flatten(0, 1).float(), 1).view_as(x0)
                logits = denoiser(xt, layout.valid, t, *system.text_encoder.words(batch["caption"]))
            optimizer.zero_grad()
            literal.bound(logits, x0, xt, layout.valid, t, 100, by_code).backward()
            optimizer.step()

        return work

    def literal_sampling(tune):
        denoiser, valid = literal.LiteralDenoiser(system.denoiser), Layout(lengths[:SAMPLES], DEVICE).grouped(4).valid

        def work():
            with tuned(tune):
                literal.sample(
                    denoiser, valid, *system.text_encoder.words([CAPTION] * SAMPLES), SAMPLING_STEPS, by_code
                )

        return work

    sampler = {"type": "token_ancestral", "steps": SAMPLING_STEPS}
    compare(
        f"M2DM: a denoiser step, K = {codes:,}, batch {CLIPS}",
        lambda: learner.take_step([(batch, Draws(0, learner.step, CLIPS, None, DEVICE))]),
        {name: literal_step(tune) for name, tune in PRECISIONS.items()},
        rounds=5,
    )
    compare(
        f"M2DM: {SAMPLING_STEPS} guided sampling steps, K = {codes:,}, {SAMPLES} motions",
        lambda: system.sample_tokens([CAPTION] * SAMPLES, lengths[:SAMPLES], seed=0, sampler=sampler),
        {name: literal_sampling(tune) for name, tune in PRECISIONS.items()},
        rounds=5,
    )


if __name__ == "__main__":
    print_machine()
    for size in map(int, sys.argv[1:] or (512, 8192)):
        quantiser(size)
        second_stage(size)
