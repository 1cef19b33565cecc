"""M2DM's quantiser beside vector-quantize-pytorch, and its second stage beside the tests' literal transcription.

Both sides tokenise and embed the words with our modules, so only the denoiser and the diffusion differ.
"""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from vector_quantize_pytorch import VectorQuantize

from benchmarks.speed.steps import built, stepping
from benchmarks.speed.timing import DEVICE, compare, tuned
from tests.oracles import m2dm as literal
from zoo.architectures.quantizer import Codebook, token_counts
from zoo.architectures.sequences import Layout
from zoo.losses import CodebookMSE, CodeOrthogonality, Commitment

CODE_DIM, SAMPLING_STEPS = 32, 10
CAPTION = "a person walks forward slowly and then turns to the left"


def our_quantiser(codes, count):
    vectors, weights = torch.randn(count, CODE_DIM, device=DEVICE, requires_grad=True), torch.ones(count) / count
    codebook, weights = Codebook(codes=codes, width=CODE_DIM).to(DEVICE), weights.to(DEVICE)

    def work():
        unit = codebook.scaled(vectors)
        tokens = codebook.nearest(unit)
        chosen = codebook(tokens)
        loss = CodebookMSE()(unit, chosen, weights) + 0.25 * Commitment()(unit, chosen, weights)
        ((unit + (chosen - unit).detach()).mean() + loss + 1e-4 * CodeOrthogonality()(codebook.weight)).backward()
        codebook.reset_dead(token_counts(tokens, codes), unit.detach()[::16])

    return work


def their_quantiser(codes, count, tune):
    """Both stay in fp32, so tuning gives it only the allocator."""
    vectors = torch.randn(1, count, CODE_DIM, device=DEVICE, requires_grad=True)
    settings = {"commitment_weight": 0.25, "orthogonal_reg_weight": 1e-4, "dead_code_threshold_ratio": 0.1}
    peer = VectorQuantize(CODE_DIM, codes, use_cosine_sim=True, rotation_trick=False, **settings).to(DEVICE)

    def work():
        chosen, _, loss = peer(vectors)
        (chosen.mean() + loss).backward()

    return work


def second_stage(codes, clips):
    """The system, the importance of each code, and a batch."""
    words = {"type": "word_encoder", "width": 512, "max_words": 20}
    changes = {"stages.tokenizer.system.codebook.codes": codes, "system.text_encoder": words, "train.batch_size": clips}
    system = built("specs/m2dm.json", changes)
    system.text_encoder.set_extra_state({"words": CAPTION.split()})
    system.counts.random_(1000)
    lengths = (4 * np.random.default_rng(0).integers(10, 50, clips)).tolist()  # HumanML3D's range
    features = torch.randn(clips, max(lengths), 263, device=DEVICE)
    by_code = system.importance(torch.arange(codes, device=DEVICE), Layout([codes], DEVICE))
    return system, by_code, {"features": features, "frames": lengths, "caption": [CAPTION] * clips}


def our_step(codes, clips):
    system, _, batch = second_stage(codes, clips)
    return stepping(system, batch)


def literal_step(codes, clips, tune):
    system, by_code, batch = second_stage(codes, clips)
    denoiser, frames = literal.LiteralDenoiser(system.denoiser), Layout(batch["frames"], DEVICE)
    optimizer, layout = torch.optim.Adam(denoiser.weights.values(), 1e-4), frames.grouped(4)
    del system.denoiser

    def work():
        t = torch.randint(1, 101, (clips,), device=DEVICE)
        with tuned(tune):
            x0 = layout.pad(system.tokenizer.to_tokens(batch["features"], frames))
            keep, mask, each = literal.cumulative(t[:, None], 100, by_code[x0], codes)
            marginal = torch.cat([keep[..., None] * F.one_hot(x0, codes) + each[..., None], mask[..., None]], 2)
            xt = torch.multinomial(marginal.flatten(0, 1).float(), 1).view_as(x0)
            logits = denoiser(xt, layout.valid, t, *system.text_encoder.words(batch["caption"]))
        optimizer.zero_grad()
        literal.bound(logits, x0, xt, layout.valid, t, 100, by_code).backward()
        optimizer.step()

    return work


def our_sampling(codes, clips):
    system, _, batch = second_stage(codes, clips)
    sampler = {"type": "token_ancestral", "steps": SAMPLING_STEPS}
    return lambda: system.draw({"caption": batch["caption"]}, batch["frames"], seed=0, sampler=sampler)


def literal_sampling(codes, clips, tune):
    system, by_code, batch = second_stage(codes, clips)
    denoiser, valid = literal.LiteralDenoiser(system.denoiser), Layout(batch["frames"], DEVICE).grouped(4).valid
    del system.denoiser

    def work():
        with tuned(tune):
            literal.sample(denoiser, valid, *system.text_encoder.words(batch["caption"]), SAMPLING_STEPS, by_code)

    return work


def lines():
    sampling = f"{SAMPLING_STEPS} guided sampling steps"
    for title, ours, theirs, targets, sizes in [
        ("a step", our_step, literal_step, (3, 1.5), [(512, 128), (512, 32), (8192, 32)]),
        (sampling, our_sampling, literal_sampling, (3, 1.5), [(512, 8), (8192, 3)]),
        ("the quantiser with its penalty", our_quantiser, their_quantiser, (2, 2), [(512, 4096), (8192, 1000)]),
    ]:
        for size in sizes:
            name = f"M2DM: {title}, K = {size[0]:,}, batch {size[1]:,}"
            yield compare(name, partial(ours, *size), partial(theirs, *size), targets)
