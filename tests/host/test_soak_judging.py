"""The soak excuses an episode only if it was in flight when the policy was killed."""

from datetime import UTC, datetime

from scripts.soak.judging import Period, differences
from tests.support.policies import PolicyServer, move, seek_goal


def test_a_fault_at_another_time_and_any_other_outcome_are_unexplained(score):
    kills = []

    def act(request, handler):
        episode = len(handler.server.received("reset")) - 1
        if episode in (1, 2) and request["step"] == 1:
            kills.append(Period(datetime.now(UTC), datetime.now(UTC)))
            return {} if episode == 1 else {"action": move(0)}
        return {} if episode == 4 else seek_goal(request, handler)

    with PolicyServer(act) as policy:
        rough = score("toy/reach", policy.url, episodes=5, seed=0)
    found = differences(score("toy/reach", "expert", episodes=5, seed=0), rough, kills)
    assert [[each.position for each in part] for part in found] == [[1], [2, 4]]
