"""The papers' equations, on numbers worked by hand."""

from math import log, sqrt

import pytest
import torch
from torch import tensor
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from unswayed.learners import sac
from unswayed.nn.averaging import RecentAverage
from unswayed.nn.distributions import squashed_gaussian
from unswayed.nn.encoders import Centre
from unswayed.objectives import spd


def close(actual, expected):
    return actual.tolist() == pytest.approx(expected, abs=1e-6)


def test_equations_1_and_2():
    # The strong view leads by log 3, so the sigmoid is 3/4 one way and 1/4 the other.
    weak, strong = tensor([0.5, 0.2]), tensor([0.5 + log(3), 0.2])
    assert close(spd.encoder_loss(weak, strong), [log(4 / 3), log(2)])
    assert close(spd.discriminator_loss(weak, strong), [log(4), log(2)])


def test_equations_1_and_2_stay_finite_where_the_sigmoid_rounds_to_zero():
    assert close(spd.encoder_loss(tensor(200.0), tensor(0.0)), 200)
    assert close(spd.discriminator_loss(tensor(0.0), tensor(200.0)), 200)


def test_equation_3():
    # Mean squared errors of (1 + 0) / 2 and (0 + 4) / 2.
    inferred = tensor([[[0.0, -1.0]], [[1.0, 1.0]]])
    assert close(spd.inverse_loss(inferred, tensor([[1.0, -1.0]])), [1.25])


def test_equation_4():
    # Cosines of 24/25 and 0.
    predicted = tensor([[[3.0, 4.0]], [[1.0, 0.0]]], requires_grad=True)
    actual = tensor([[[8.0, 6.0]], [[0.0, 2.0]]], requires_grad=True)
    loss = spd.forward_loss(predicted, actual)
    assert close(loss, [-0.48])
    loss.backward()
    assert actual.grad is None


def test_equation_5_chains_across_the_views():
    weak, strong, next_weak, next_strong = [1.0, 0.0], [0.0, 2.0], [5.0, 12.0], [4.0, 3.0]

    def infer(now, after):
        return (after - now)[..., :1]

    def predict(now, action):
        return now + action

    # I(weak, next strong) = 3 and I(strong, next weak) = 5. The true action is 2.
    inverse = (1 + 9) / 2
    # F(strong, 3) = (3, 5) meets next strong, and F(weak, 5) = (6, 5) meets next weak.
    forward = -(27 / (sqrt(34) * 5) + 90 / (sqrt(61) * 13)) / 2
    now, after = tensor([[weak], [strong]]), tensor([[next_weak], [next_strong]])
    losses = spd.chaining_loss(infer, predict, now, after, tensor([[2.0]]))
    assert close(torch.cat(losses), [inverse + forward, inverse, forward])


def test_equation_6_with_the_papers_weights():
    assert close(spd.total_loss(tensor(2.0), tensor(30.0), spd.SPDSettings()), 0.23)


def test_sac_losses():
    qs, log_prob, temperature = tensor([[3.0, 1.0], [2.0, 5.0]]), tensor([-1.0, 2.0]), tensor(0.5)
    target = sac.soft_target(tensor([1.0, 4.0]), tensor([0.8, 0.0]), qs, log_prob, temperature)
    assert close(target, [3, 4])
    assert close(sac.critic_loss(qs, target), [1, 10])
    assert close(sac.actor_loss(qs, log_prob, temperature), [-2.5, 0])
    assert close(sac.temperature_loss(temperature, log_prob, -1), [1, -0.5])


def test_squashed_gaussian_agrees_with_torch():
    mean, log_std, noise = torch.randn(3, 50, 4, dtype=torch.float64) / 2
    action, log_prob = squashed_gaussian(mean, log_std, noise)
    reference = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_prob, reference.log_prob(action).sum(1))


def test_log_probability_is_finite_where_tanh_saturates():
    mean = tensor([[50.0], [-1e4]], requires_grad=True)
    action, log_prob = squashed_gaussian(mean, torch.zeros(2, 1), torch.zeros(2, 1))
    log_prob.sum().backward()
    assert action.tolist() == [[1], [-1]]
    assert log_prob[0].item() == pytest.approx(100 - log(4) - log(2 * torch.pi) / 2)
    assert mean.grad.tolist() == [[2], [-2]]


def test_the_average_starts_at_the_first_weights_and_trails_by_a_tenth_of_the_run():
    layer = torch.nn.Linear(1, 1).requires_grad_(False)
    average, means = RecentAverage(torch.nn.ModuleList([layer])), []
    for step in range(1, 1101):
        layer.bias.fill_(step)
        average.follow()
        means.append(average.copy[0].bias.item())
    assert means[:2] == pytest.approx([1, 21 / 11])
    assert means[-1] == pytest.approx(1000, abs=0.1)


@pytest.mark.parametrize(("radius", "expected"), [(None, [-3, 0, -3, 6]), (1, [-1.5, 2, -4, 4.5])])
def test_centring(radius, expected):
    line = tensor([0.0, 3, 0, 9])
    assert close(Centre([1, 4], radius)(line.view(1, 1, 1, 4)).flatten(), expected)
    assert close(Centre([4, 1], radius)(line.view(1, 1, 4, 1)).flatten(), expected)
