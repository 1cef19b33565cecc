import torch


def test_it_matches_the_definition_and_does_not_overflow():
    errors = torch.linspace(-5, 5, 21)
    torch.testing.assert_close(LogCosh(scale=2)(errors, 0 * errors), 2 * (errors / 2).cosh().log().mean())
    assert LogCosh()(torch.tensor([1e4]), torch.zeros(1)).isfinite()
