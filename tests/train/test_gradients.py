"""The update, which is written out by hand, against TorchRL, autograd and torch's optimisers."""

import copy
import math

import pytest
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torch.distributions import Categorical, Independent, Normal
from torchrl.objectives import MAPPOLoss
from torchrl.objectives.value.functional import generalized_advantage_estimate

from swarp.train import distributions
from swarp.train.mlp import MLP
from swarp.train.networks import seeded
from swarp.train.optimizer import BETAS, EPSILON, MUON_RMS, NEWTON_SCHULZ_STEPS, Optimizer

pytestmark = pytest.mark.xdist_group("navigation")

EXACT = {"precision": "float32", "minibatches": 1}
ORACLE = {"backend": "torch"}


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


class AsTorchRLSeesIt(nn.Module):
    """An actor with torch's own distributions. It has none of the trainer's closed forms."""

    in_keys, out_keys = ("obs",), ("action", "action_log_prob")

    def __init__(self, actor, ended):
        super().__init__()
        self.actor, self.ended = actor, ended

    def get_dist(self, batch):
        head, memory, outputs = self.actor.distribution, batch["memory"][0], []
        for obs, ended in zip(batch["obs"], self.ended, strict=True):
            output, memory = self.actor(obs, memory)
            memory = None if memory is None else memory.where(~ended[:, None, None], 0.0)
            outputs.append(output)
        outputs = torch.stack(outputs)
        if isinstance(head, distributions.Gaussian):
            mean = distributions.MAX_MEAN * torch.tanh(outputs / distributions.MAX_MEAN)
            return Independent(Normal(mean, head.log_scale[:, 0].T.exp().expand_as(mean)), 1)
        logits = outputs.unflatten(-1, (head.n_slots, -1))
        absent = torch.arange(logits.shape[-1]) >= head.counts[:, 0].T[..., None]
        return Independent(Categorical(logits=logits.masked_fill(absent, -math.inf)), 1)


@pytest.mark.parametrize(
    ("scenario", "recipe", "env"),
    [
        ("navigation", {}, {}),
        ("navigation", {"network": "gru", "critic": "agent"}, {}),
        ("navigation", {"network": "attention", "neighbours": 2}, {"action_mode": "discrete"}),
        ("navigation", {"share": "none", "critic": "state"}, {}),
        ("speaker_listener", {}, {"action_mode": "multi_discrete", "action_bins": 4}),
        ("tag", {}, {}),
    ],
)
def test_the_gradient_is_that_of_torchrls_loss(started, scenario, recipe, env):
    settings = EXACT | recipe | {"entropy": 0.3, "final_rate": 1.0, "learning_rate": 1e-12}
    trainer = started(scenario, recipe=settings, env=ORACLE | env)
    rollout, learner = trainer.rollout, [*trainer.learners.values()][-1]
    part, actor, critic = learner.part, learner.actor, learner.critic
    trainer.iterate()
    rollout.collect(generator())
    if scenario == "tag":
        part.alive_before[3:, ::2] = False
    steps, ended = trainer.recipe.steps, rollout.terminated | rollout.truncated
    memory = part.memory.seen[:steps] if part.memory else part.rewards
    batch = {"obs": part.obs.seen[:steps], "memory": memory, "alive": part.alive_before[..., None]}
    batch = TensorDict(batch | {"action": part.samples.movedim(0, -1)}, ended.shape)
    policy = AsTorchRLSeesIt(actor, ended)
    with torch.no_grad():
        batch["action_log_prob"] = policy.get_dist(batch).log_prob(batch["action"])
        learner.update(0, generator())
        weights = learner.optimizer.weights
        weights += 0.25 * torch.randn(weights.shape, generator=generator())
    learner.differentiate()

    table = learner._table.unflatten(0, ended.shape)
    batch["advantage"], batch["value_target"] = table[..., 2:3], table[..., 3:4]
    inputs = [each[: ended.numel()] for each in critic.inputs]
    value = TensorDictModule(
        lambda _: critic.network(*inputs).unflatten(0, ended.shape), ["obs"], ["state_value"]
    )
    loss = MAPPOLoss(
        policy,
        value,
        clip_epsilon=trainer.recipe.clip,
        entropy_coeff=0.3,
        loss_critic_type="l2",
        critic_coeff=0.5,
        normalize_advantage=False,
        log_explained_variance=False,
        functional=False,
    )
    loss.set_keys(sample_log_prob="action_log_prob")
    loss.loss_mask_key = "alive"
    losses = loss(batch)
    total = losses["loss_objective"] + losses["loss_entropy"] + losses["loss_critic"]
    parameters = [*actor.parameters(), *critic.network.parameters()]
    expected = torch.autograd.grad(total, parameters)
    torch.testing.assert_close([p.grad for p in parameters], list(expected), rtol=1e-3, atol=1e-5)
    _, clipped, value_loss = learner._statistics
    assert 0.05 < clipped < 0.99
    torch.testing.assert_close(value_loss, losses["loss_critic"].detach())


@pytest.mark.parametrize("critic", ["team", "state"])
def test_advantages_are_torchrls_with_a_value_for_every_final_state(started, critic):
    recipe = EXACT | {"critic": critic, "network": "gru", "steps": 12}
    trainer = started("navigation", recipe=recipe, env=ORACLE | {"max_steps": 9, "frame_skip": 2})
    trainer.iterate()
    rollout, critic = trainer.rollout, trainer.learners["agents"].critic
    part, state = rollout.parts["agents"], rollout.state
    trainer.env.state.goal[0] = trainer.env.state.pos[0]
    trainer.env.state.max_speed[0] = 1e-3
    rollout.collect(generator())
    assert rollout.terminated.any()
    assert rollout.truncated.sum(0).max() == 3

    def values(obs, memory, *context):
        inputs = (each.flatten(0, 1) for each in (torch.cat([obs, memory], -1), *context))
        mean, deviation = critic.normalizer.mean_and_deviation()
        return critic.network(*inputs).view(12, -1) * deviation + mean

    before = [each.seen[:12] for each in (part.obs, part.memory, state) if each]
    after = [part.actor.normalizer(part.obs.final), part.memory.final]
    after += [state.normalizer(state.final)] if state else []
    done, terminated = (
        flags.repeat_interleave(4, 1)
        for flags in (rollout.terminated | rollout.truncated, rollout.terminated)
    )
    with torch.no_grad():
        critic.network.last.weight *= 100  # an untrained critic's values are too alike to tell
        rates = trainer.recipe.gamma, trainer.recipe.lmbda
        rest = values(*before), values(*after), part.rewards.flatten(1), done, terminated
        expected = generalized_advantage_estimate(*rates, *rest)
        torch.testing.assert_close([each.flatten(1) for each in critic.estimate()], list(expected))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_mlp_and_its_backward_pass_are_those_of_plain_layers(dtype):
    with seeded(0):
        network = MLP(5, 2, 16, context=3, sees_team=True).double()
        for parameter in network.parameters():
            nn.init.normal_(parameter, std=0.4)
        obs, context, grad = torch.randn(64, 3, 5), torch.randn(64, 3), torch.randn(64, 3, 2)
    ours = copy.deepcopy(network).to(dtype)
    first = (network.first(obs.double()) + network.context(context.double())[:, None]).relu()
    plain = network.last((network.second(first) + network.team(first.mean(1, True))).relu())
    plain.backward(grad.double())
    for parameter in ours.parameters():
        parameter.grad = torch.full_like(parameter, torch.nan)
    with torch.no_grad():
        outputs, backward = ours.with_backward(obs.to(dtype), context.to(dtype))
        backward(grad.to(dtype))
    grads = [(a.grad, b.grad) for a, b in zip(ours.parameters(), network.parameters(), strict=True)]
    for found, expected in [(outputs, plain), *grads]:
        # Rounding to bfloat16 also flips the few units that are near zero.
        assert (found - expected).norm() < (0.1 if dtype.itemsize == 2 else 1e-12) * expected.norm()


def test_steps_are_those_of_torchs_adam_and_muon():
    shapes = [(16, 5), (16, 16), (7, 40), (2, 16), (16,)]
    theirs = [nn.Parameter(torch.zeros(shape)) for shape in shapes]
    ours = copy.deepcopy(theirs)
    optimizer = Optimizer(ours, torch.zeros(sum(map(math.prod, shapes))), ours[:3])
    optimizer.rates.fill_(0.01)
    muon = {"weight_decay": 0.0, "momentum": BETAS[0], "adjust_lr_fn": "match_rms_adamw"}
    judges = (
        torch.optim.Muon(theirs[:3], 0.01 * MUON_RMS / 0.2, ns_steps=NEWTON_SCHULZ_STEPS, **muon),
        torch.optim.Adam(theirs[3:], 0.01, BETAS, EPSILON),
    )
    draws = generator()
    for wanted in (0.0, 1.0, 1.0, 0.0, 1.0):
        for own, other in zip(ours, theirs, strict=True):
            other.grad = own.grad.normal_(generator=draws).clone()
        optimizer.step(torch.tensor(wanted))
        for judge in judges if wanted else ():
            judge.step()
    torch.testing.assert_close(ours[3:], theirs[3:], rtol=1e-4, atol=1e-7)
    for own, other in zip(ours[:3], theirs[:3], strict=True):
        assert (own - other).norm() < 0.03 * other.norm()  # torch's Muon works in bfloat16


def test_choices_are_drawn_with_their_probabilities_and_only_among_an_agents_own():
    [counts] = distributions.by_slot(torch.tensor([[3], [2]]))
    head, logits = distributions.Categorical(counts, flat=True), torch.tensor([0.0, 1.0, 2.0])
    outputs = logits[:, None, None].expand(3, 1001, 2)
    actions = head.action(head.sample(outputs, torch.linspace(0, 1, 1001)[None, :, None]))
    for agent, count in enumerate((3, 2)):
        shares = actions[:, agent].bincount() / 1001
        torch.testing.assert_close(shares, logits[:count].softmax(0), rtol=0, atol=2e-3)
    assert head.action(head.mode(outputs))[0].tolist() == [2, 1]
