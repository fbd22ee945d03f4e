"""`--plan-from` sets a late entrant exactly the test that the others had."""

import json
import shutil
import time

import pytest

import kinitro
from kinitro.errors import UsageError
from tests.support import commands
from tests.support.commands import TOY, copy_family
from tests.support.policies import PolicyServer, seek_goal
from tests.support.runs import outcomes


def test_the_whole_plan_is_taken_over(project):
    (project / "goal.txt").write_text("1.5")
    settings = {"episodes": 3, "max_steps": 9, "action_timeout": 0.7, "images": False}
    options = {"goals": "goal.txt", "privileged": True}
    first = kinitro.evaluate(["toy/reach", "toy/graded"], "expert", options=options, **settings)
    (project / "goal.txt").unlink()
    commands.kinitro(
        "eval", "--plan-from", first.folder, "--policy", "late=expert", "--out", "late"
    )
    late = kinitro.Run("late")
    assert outcomes(late) == outcomes(first)
    assert late.plan.model_dump(exclude={"entrants"}) == first.plan.model_dump(exclude={"entrants"})
    assert not kinitro.compare([first, late]).varied
    assert kinitro.verify(late).passed


def test_each_family_keeps_deadlines_that_are_no_longer_its_default(project):
    def set_deadline(family, seconds):
        path = project / "environments" / family / "metadata.json"
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"deadlines": {"action": seconds}})
        )

    def slow(request, handler):
        time.sleep(0.6 if request["step"] == 1 else 0)
        return seek_goal(request, handler)

    copy_family(TOY, project, "lenient")
    set_deadline("toy", 0.2)
    first = kinitro.evaluate(["toy/reach", "lenient/reach"], "idle", episodes=1)
    set_deadline("toy", 60)
    with PolicyServer(slow) as policy:
        late = kinitro.evaluate([], policy.url, plan_from=first.folder)
    assert [each.extra.timed_out for each in late.results()] == [True, False]
    assert not kinitro.compare([first, late]).varied
    assert kinitro.verify(late).passed


def test_a_family_that_has_changed_is_refused_before_anything_is_played(project):
    first = kinitro.evaluate("toy/reach", "idle", episodes=1)
    source = project / "environments/toy/env.py"
    source.write_text(source.read_text().replace("uniform(2, 6)", "uniform(3, 6)"))
    with pytest.raises(UsageError, match=r"toy has changed since that run.*content was"):
        kinitro.evaluate([], "expert", plan_from=first.folder, out="late")
    assert not (project / "late").exists()


def test_a_family_kept_elsewhere_is_named_by_its_folder(project):
    first = kinitro.evaluate("toy/reach", "idle", episodes=1)
    shutil.move(project / "environments", project / "elsewhere")
    with pytest.raises(kinitro.KinitroError, match="needs the family toy"):
        kinitro.evaluate([], "expert", plan_from=first.folder)
    late = kinitro.evaluate("elsewhere/toy", "expert", plan_from=first.folder)
    assert late.plan.env_ids == ["toy/reach"]


@pytest.mark.parametrize(
    ("envs", "setting", "complaint"),
    [
        ([], {"episodes": 1}, "leave out --episodes"),
        ([], {"seed": 0}, "leave out --seed"),
        ([], {"images": False}, "leave out --no-images"),
        (["toy/graded"], {}, "leave out toy/graded"),
    ],
)
def test_a_setting_of_its_own_is_refused(score, envs, setting, complaint):
    first = score("toy/reach", "idle")
    with pytest.raises(UsageError, match=complaint):
        score(envs, "expert", plan_from=first.folder, **{"episodes": None} | setting)
