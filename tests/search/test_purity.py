"""A decision follows from its snapshot alone."""

from autotune.search.policy import Policy
from tests.support.simulation import World, simulate


def test_a_new_policy_decides_alike_on_every_snapshot(project, library, monkeypatch):
    seen, suggest = [], Policy.suggest

    def recorded(policy, snapshot):
        seen.append((policy.setup, snapshot, suggest(policy, snapshot)))
        return seen[-1][-1]

    monkeypatch.setattr(Policy, "suggest", recorded)
    simulate(project, library, World(noise=0.015))
    assert len(seen) > 20
    for setup, snapshot, decision in reversed(seen):
        assert suggest(Policy(setup), snapshot) == decision
