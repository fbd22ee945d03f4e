"""Each check passes the template, and fails a copy of it that is broken in that one way."""

import gc

import pytest

from kinitro.host.authoring.checking import NAMES
from kinitro.host.authoring.folder_checks import FOLDER_CHECKS
from kinitro.host.authoring.folders import TEMPLATE
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import PACKAGE, stage
from kinitro.worker.checks.outcome import judge
from tests.authoring.editing import edited_template
from tests.support.families import load_family

RESET = "self.velocity = np.zeros(2)"
STEP = "self.position = moved"
INIT = "size = options.image_size"
GENERATOR = "np.random.default_rng(seed)"
PICTURE = 'observation.rgb["front"] = picture'
SEND = "        if images:"
EXTRA = ('extra={"task_prompt": "What to do."}', 'extra={"task_prompt": "", "note": ""}')


def after(line, added):
    return line, f"{line}; {added}"


def noting(value):
    return [EXTRA, (SEND, f"        observation.extra['note'] = {value}\n{SEND}")]


def with_method(source):
    return "    def landmarks(", f"    {source}\n\n    def landmarks("


BROKEN_SIMULATORS = [
    ("loads", "ZeroDivisionError", [after(INIT, "1 / 0")]),
    ("reset", "def reset(self, seed)", [("reset(self, seed: int)", "reset(self)")]),
    ("loads", "must set self.spec", [("self.spec = ", "self.specs = ")]),
    ("reset", "Step, not dict", [("return worker.Step(", "return dict(")]),
    ("spec", "Observation, not NoneType", [("return observation", "pass")]),
    ("reset", "async def", [("def reset", "async def reset")]),
    ("reset", "2**32", [(GENERATOR, "np.random.RandomState(seed)")]),
    ("seed-repeats", "the state at step 0", [(GENERATOR, "np.random.default_rng()")]),
    ("seed-repeats", "hash()", [(GENERATOR, "np.random.default_rng([seed, abs(hash('a'))])")]),
    ("seeds-differ", "gave 1 different", [(GENERATOR, "np.random.default_rng(0)")]),
    ("global-random", "`np.random`", [(GENERATOR, "np.random; np.random.seed(seed % 2**32)")]),
    ("global-random", "`random`", [after(STEP, "__import__('random').random()")]),
    (
        "global-random",
        "other global random state",
        [after(INIT, "self.bias = np.random.rand()"), after(RESET, "self.velocity += self.bias")],
    ),
    (
        "no-history",
        "the state",
        [(RESET, "self.velocity = getattr(self, 'velocity', np.zeros(2))")],
    ),
    ("no-history", "rgb 'front'", [after(STEP, "self.backdrop[0, 0] += 1")]),
    (
        "no-history",
        "the model's friction",
        [
            after(INIT, "self.friction = np.ones(1)"),
            after(RESET, "self.friction *= 1.25"),
            with_method("def parameters(self): return {'friction': self.friction}"),
        ],
    ),
    ("observing", "could not be verified", [after(PICTURE, "self.velocity += 1e-9")]),
    ("spec", "has shape (3,)", [("self.position.tolist()", "[*self.position, 0]")]),
    ("spec", "outside its bounds", [("low=-EDGE, high=EDGE", "low=-0.1, high=0.1")]),
    ("spec", "'note' is not finite", noting("[float('nan')]")),
    ("spec", "cannot be sent as JSON", noting("{1, 2}")),
    ("spec", "uint8", [(PICTURE, f"{PICTURE} / 255")]),
    ("spec", "not in the spec", [(SEND, "        if True:")]),
    ("shared-memory", "rgb 'front'", [("self.backdrop.copy()", "self.backdrop")]),
    ("shared-memory", "extra 'note'", noting("self.velocity")),
    ("stuck-channels", "'base_vel' never", [("self.velocity.tolist()", "[0, 0]")]),
    ("stuck-channels", "within an episode", [("(self.position, PUCK)", "(self.goal, PUCK)")]),
    ("blank-frames", "one flat colour", [(PICTURE, f"{PICTURE} * 0")]),
    ("blank-frames", "first frames", [(PICTURE, f"{PICTURE} * bool(self.path_length)")]),
    ("projection", "were mirrored", [(PICTURE, f"{PICTURE}[:, ::-1]")]),
    ("projection", "were upside down", [(PICTURE, f"{PICTURE}[::-1]")]),
    ("projection", "camera to world", [("POSE.tolist()", "np.linalg.inv(POSE).tolist()")]),
    ("projection", "mirror or stretch", [("POSE.tolist()", "(POSE * [1, -1, 1, 1]).tolist()")]),
    ("projection", "landmarks()", [("def landmarks", "def unused")]),
    ("seed-hidden", "holds the seed", [after(RESET, "self.seed = seed"), *noting("self.seed")]),
    (
        "seed-hidden",
        "holds the seed",
        [after(RESET, "self.seed = seed"), *noting("f'scene-{self.seed % 2**32}'")],
    ),
    ("state-hidden", "'note' copies", noting("{'at': self.goal.astype('f4').tolist()}")),
    (
        "invalid-actions",
        "reached the simulator",
        [
            ("action=ActionSpec(", "action=Lenient("),
            (
                "class PuckOptions",
                "class Lenient(ActionSpec):\n    def admit(self, action): return self.idle()\n"
                "class PuckOptions",
            ),
        ],
    ),
    ("invalid-actions", "no action channel", [('continuous={"thrust": THRUST}', "")]),
    ("extreme-actions", "upper bound", [after(STEP, "1 / (1 - action.continuous['thrust'][0])")]),
    ("expert", "solved 0 of 50", [("thrust = 4 *", "thrust = -4 *")]),
    ("expert", "no expert()", [("def expert", "def unused")]),
    ("idle", "solved 50 of 50", [("distance < RADIUS", "distance < 2")]),
    ("random", "random_at_most", [("distance < RADIUS", "self.path_length > 0.1")]),
    (
        "memory",
        "each episode",
        [after(INIT, "self.kept = []"), after(RESET, "self.kept.append(np.ones(1 << 15))")],
    ),
    ("memory", "each load", [after(INIT, "KEPT.append(np.ones(1 << 19))")]),
    ("descriptors", "1 more", [after(RESET, "KEPT.append(open(__file__))")]),
    ("descriptors", "each load", [after(INIT, "KEPT.append(open(__file__))")]),
]
BROKEN_FOLDERS = [
    ("files", "lacks Dockerfile", {"Dockerfile": None}),
    ("files", "no FROM", {"Dockerfile": "RUN true"}),
    ("files", "line 2 column 9", {"metadata.json": '{"name": "a",\n"tasks" []}'}),
    (
        "files",
        "Did you mean 'max_timesteps'",
        {"metadata.json": '{"name": "a", "max_timestep": 3}'},
    ),
    ("files", "names no task", {"metadata.json": '{"name": "a"}'}),
    ("files", "helper.py, line 2", {"helper.py": "a = 1\nb = (\n"}),
    ("pins", "numpy>=2", {"requirements.txt": "numpy>=2\nscipy==1.0"}),
    ("pins", "numpy==2.*", {"requirements.txt": "numpy==2.*"}),
    ("pins", "pin scipy,", {"requirements.txt": "-r more.txt", "more.txt": "scipy"}),
    ("pins", "@main", {"requirements.txt": "a @ git+https://example.org/a@main"}),
    ("no-platform-copy", "rl_interface.py", {"rl_interface.py": "# An old one."}),
    ("no-platform-copy", "loop.py", {"loop.py": (PACKAGE / "worker/episode.py").read_text()}),
]


@pytest.fixture
def check(tmp_path, monkeypatch):
    def run(name, edits=(), **metadata):
        folder = edited_template(
            tmp_path, [after("CONTROL_HZ = 10", "KEPT = []"), *edits], metadata
        )
        monkeypatch.syspath_prepend(folder)
        module = load_family(folder)
        outcome = module.Actor(stage(Family("myenv", folder)).facts).check(name)
        for kept in module.KEPT:
            getattr(kept, "close", bool)()
        module.KEPT.clear()
        return outcome

    gc.freeze()  # As a worker does. The leak checks would otherwise sweep all of pytest's objects.
    yield run
    gc.unfreeze()


def test_every_check_has_a_broken_family():
    # `starts` needs a worker, and has its own in test_commands.py.
    assert {case[0] for case in BROKEN_SIMULATORS + BROKEN_FOLDERS} == set(NAMES) - {"starts"}


@pytest.mark.parametrize(("name", "words", "edits"), BROKEN_SIMULATORS)
def test_a_broken_simulator_fails(check, name, words, edits):
    outcome = check(name, edits)
    assert outcome["status"] == "failed", outcome
    assert words in outcome["message"]


@pytest.mark.parametrize(("name", "words", "files"), BROKEN_FOLDERS)
def test_a_broken_folder_fails(tmp_path, name, words, files):
    folder = edited_template(tmp_path)
    for file, text in files.items():
        (folder / file).unlink() if text is None else (folder / file).write_text(text)
    outcome = judge(name, "myenv", lambda: FOLDER_CHECKS[name](Family("myenv", folder)))
    assert outcome.status == "failed"
    assert words in outcome.message


def test_every_way_of_pinning_is_taken(tmp_path):
    folder = edited_template(tmp_path)
    lines = [
        "\ufeff# Café",
        "--no-binary none",
        "a[extra] == 1.0+cpu ; python_version < '3.12'  # why",
        "b==2.0 \\\n    --hash=sha256:00",
        f"c @ git+https://example.org/c@{'0' * 40}",
        "./wheels/d-1.0-py3-none-any.whl",
    ]
    (folder / "requirements.txt").write_text("\n".join(lines), encoding="utf-8", newline="\r\n")
    assert "all pinned" in FOLDER_CHECKS["pins"](Family("myenv", folder))
    assert "all pinned" in FOLDER_CHECKS["pins"](Family("template", TEMPLATE))


@pytest.mark.parametrize(
    ("name", "edits", "metadata"),
    [
        ("state-hidden", noting("self.goal.tolist()"), {"public_state": ["note"]}),
        (
            "stuck-channels",
            [("self.velocity.tolist()", "[0, 0]")],
            {"constant_channels": ["base_vel"]},
        ),
        (
            "idle",
            [("distance < RADIUS", "distance < 2")],
            {"baselines": {"tasks": {"reach": {"idle_at_most": 1}}}},
        ),
        ("no-history", [after(STEP, "self.velocity += np.random.rand()")], {"replay": "tolerant"}),
    ],
)
def test_metadata_can_declare_what_is_meant(check, name, edits, metadata):
    assert check(name, edits, **metadata)["status"] == "passed"


def test_a_tolerant_family_still_has_to_start_alike(check):
    edits = [(GENERATOR, "np.random.default_rng()")]
    assert "starting state" in check("no-history", edits, replay="tolerant")["message"]


def test_a_family_without_an_expert_is_not_passed_for_one(check):
    outcome = check("expert", [("def expert", "def unused")], baselines={})
    assert outcome["status"] == "not applicable"


def test_text_that_the_random_policy_leaves_empty_is_a_warning(check):
    edits = [
        ("import ActionSpec,", "import Text, ActionSpec,"),
        ('"thrust": THRUST}', '"thrust": THRUST}, extra={"plan": Text(max_length=9)}'),
    ]
    outcome = check("random", edits)
    assert outcome["status"] == "warning"
    assert "Write random_action()" in outcome["message"]


def test_the_random_check_plays_the_familys_own_random_actions(check):
    hook = "    def random_action(self, rng): return self.expert()\n    def landmarks("
    assert "solved 50 of 50" in check("random", [("    def landmarks(", hook)])["message"]
