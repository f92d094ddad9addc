"""The papers' equations, on numbers worked by hand."""

from functools import partial
from math import log, sqrt

import numpy as np
import pytest
import torch
from torch import tensor
from torch.distributions import Independent, Normal, TanhTransform, TransformedDistribution

from unswayed.buffers.rollout import generalised_advantages
from unswayed.engine.stages import Batch
from unswayed.learners import ppo, sac, td3, twin_critic
from unswayed.nn.averaging import PolynomialAverage
from unswayed.nn.distributions import Categorical, Gaussian, action_error, squashed_gaussian
from unswayed.nn.encoders import Centre
from unswayed.objectives import curl, drac, rair, soda, spd
from unswayed.settings.methods import SPDSettings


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
    losses, _ = spd.chaining_loss(infer, predict, now, after, tensor([[2.0]]))
    assert close(torch.cat([losses["inverse"], losses["forward"]]), [inverse, forward])
    assert spd.chaining_loss(infer, None, now, after, tensor([[2.0]]))[0] == {"inverse": inverse}


def test_a_rolled_chain_carries_each_view_to_the_same_view_of_the_next_moment():
    starts, latents = [], [tensor([1.0, 10.0]).view(2, 1, 1) * k for k in (1, 2, 3)]

    def infer(now, after):
        starts.append(now.flatten().tolist())
        return 0 * now

    for predict, second in ((lambda now, _: now + 0.5, [1.5, 10.5]), (None, [2, 20])):
        chain = partial(spd.chaining_loss, infer, predict)
        spd.rolled_chaining_loss(chain, latents, torch.zeros(2, 1, 1), torch.ones(2, 1))
        assert starts[-2:] == [[1, 10], second]


def test_discrete_actions_are_inferred_by_cross_entropy_and_chained_as_probabilities():
    # Both inferences give the true action a probability of 3/4.
    now, after = torch.zeros(2, 1, 2), tensor([[[1.0, 0.0]], [[0.0, 1.0]]])
    logits = tensor([0, log(3)]).expand(2, 1, 2)
    losses, _ = spd.chaining_loss(
        lambda *_: logits, lambda _, action: action, now, after, tensor([[0.0, 1.0]]), discrete=True
    )
    assert close(losses["inverse"], [log(4 / 3)])
    assert close(losses["forward"], [-(3 + 1) / sqrt(10) / 2])


def test_equation_6_with_the_papers_weights():
    assert close(spd.total_loss(tensor(2.0), tensor(30.0), SPDSettings()), 0.23)


def test_sac_losses():
    qs, log_prob, temperature = tensor([[3.0, 1.0], [2.0, 5.0]]), tensor([-1.0, 2.0]), tensor(0.5)
    value = sac.soft_value(qs, log_prob, temperature)
    assert close(value, [2.5, 0])
    target = twin_critic.critic_target(tensor([1.0, 4.0]), tensor([0.8, 0.0]), value[None])
    assert close(target, [3, 4])
    assert close(twin_critic.critic_loss(qs, target), [1, 10])
    assert close(sac.temperature_loss(temperature, log_prob, -1), [1, -0.5])


def test_td3_clips_its_noise_and_then_the_action():
    action, noise = tensor([0.0, 0.0, 0.8]), tensor([0.3, -0.9, 0.4])
    assert close(td3.smoothed(action, noise, 0.5), [0.3, -0.5, 1])


def test_ppo_gains_nothing_from_leaving_the_clip_range_and_still_pays_for_it():
    ratio, advantage = tensor([1.1, 1.5, 1.5, 0.5, 0.5]), tensor([2.0, 2, -2, 2, -2])
    assert close(ppo.policy_loss(ratio, advantage, 0.2), [-2.2, -2.4, 3, -1, 1.6])


def test_ppos_clipped_value_loss_is_the_worse_of_the_two():
    value, old, target = tensor([1.0, -1.0, 0.1]), torch.zeros(3), torch.ones(3)
    assert close(ppo.value_loss(value, old, target, None), [0, 4, 0.81])
    assert close(ppo.value_loss(value, old, target, 0.2), [0.64, 4, 0.81])


@pytest.mark.parametrize(
    ("terminated", "expected"), [(False, [1.5, 4, 0, 3]), (True, [0.5, 0, 0, 3])]
)
def test_gae_stops_at_an_episodes_end_and_bootstraps_only_from_a_time_limit(terminated, expected):
    # Frames 0-2 are one episode and 3-4 the next. The errors are 0.5, then 0 + 8 / 2 or 0, then 3.
    reward, value = np.array([0.5, 2, 99, 1, 99]), np.array([1.0, 2, 8, 3, 10])
    stepped, ends = np.array([1, 1, 0, 1, 0], bool), np.array([0, terminated, 0, 0, 0], bool)
    assert close(generalised_advantages(reward, value, ends, stepped, 0.5, 0.5)[:4], expected)


def test_rair_distances():
    clean, augmented = tensor([[3.0, 4], [1, 0], [1, 1]]), tensor([[8.0, 6], [-2, 0], [5, 5]])
    assert close(rair.cosine_loss(clean, augmented), [0.04, 2, 0])
    assert close(rair.l1_loss(clean, augmented), [3.5, 1.5, 4])


@pytest.mark.parametrize(
    ("latents", "expected"),
    [([[1, 2], [2, 4]], 0), ([[3, 0], [0, 5]], sqrt(0.5)), ([[3, 0], [-1, 0]], 1)],
)
def test_rairs_spread_runs_from_collapsed_to_opposed(latents, expected):
    batch = Batch({}, {}, None, None, None, valid=tensor([1.0, 1, 0]))
    assert close(rair.spread(tensor([*latents, [7.0, -7]]), batch), expected)


def test_curl_is_cross_entropy_on_the_diagonal_with_no_filler_among_the_negatives():
    # The real rows of logits are (log 3, 0) and (log 3 + log 2, log 2).
    queries, keys = tensor([[1.0, 0], [1, 1], [1, 1]]), tensor([[1.0, 0], [0, 1], [9, 9]])
    form = tensor([[log(3), 0], [log(2), log(2)]])
    loss = curl.contrastive_loss(queries, form, keys, valid=tensor([1.0, 1, 0]))
    assert close(loss[:2], [log(4 / 3), log(4)])


def test_soda_compares_unit_vectors():
    predicted, target = tensor([[3.0, 4], [2, 0]]), tensor([[0.0, 7], [-5, 0]])
    assert close(soda.consistency_loss(predicted, target), [0.4, 4])


def test_pads_inverse_loss():
    assert close(action_error(tensor([[0.5, 1.0]]), tensor([[-0.5, -1.0]]), discrete=False), [2.5])
    assert close(action_error(tensor([[0, log(3)]]), tensor([[1.0, 0]]), discrete=True), [log(4)])


def test_dracs_two_terms():
    clean, augmented = (Categorical(tensor([p]).log()) for p in ([0.5, 0.5], [0.2, 0.8]))
    assert close(clean.kl(augmented), [log(1.25)])
    assert close(drac.value_gap(tensor([1.0]), tensor([4.0])), [4.5])


def test_the_upper_confidence_bound():
    assert drac.upper_bound([1, 2, 6], 3, time=9, exploration=0.1) == pytest.approx(3.0758713)
    assert drac.upper_bound([], 0, time=0, exploration=0.1) == 0


@pytest.mark.parametrize("discrete", [False, True])
def test_policies_agree_with_torchs_distributions(discrete):
    first, second = torch.randn(2, 2, 6, 3) / 2
    if discrete:
        ours = [Categorical(x[0].log_softmax(1)) for x in (first, second)]
        theirs = [torch.distributions.OneHotCategorical(logits=x[0]) for x in (first, second)]
    else:
        ours = [Gaussian(*x) for x in (first, second)]
        theirs = [Independent(Normal(x[0], x[1].exp()), 1) for x in (first, second)]
    samples = torch.stack([ours[0].sample() for _ in range(4000)])
    torch.testing.assert_close(samples.mean(0), theirs[0].mean, atol=0.15, rtol=0)
    torch.testing.assert_close(samples.std(0), theirs[0].stddev, atol=0, rtol=0.1)
    torch.testing.assert_close(ours[0].mode(), theirs[0].mode)
    torch.testing.assert_close(ours[0].log_prob(samples[0]), theirs[0].log_prob(samples[0]))
    torch.testing.assert_close(ours[0].entropy(), theirs[0].entropy())
    torch.testing.assert_close(ours[0].kl(ours[1]), torch.distributions.kl_divergence(*theirs))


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
    average, means = PolynomialAverage(torch.nn.ModuleList([layer])), []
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
