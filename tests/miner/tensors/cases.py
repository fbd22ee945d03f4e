"""Real torch and JAX arrays in each place that takes an array. `test_tensors.py` runs it."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.experimental import sparse

from kinitro.miner import Action, Observation
from kinitro.miner.calling import report
from kinitro.miner.formats import ActionFormat, FormatConfig, Track
from kinitro.miner.replies import encode_actions
from kinitro.rl_interface import decode_image, encode_image
from kinitro.spec import Spec

ROWS = [[1.0, 0.0, 2.0], [3.0, 1.0, 0.0]]
TORCH_TYPES = "bfloat16 float16 float64 float8_e4m3fn float8_e5m2 int8 uint16 int64 complex64"
JAX_TYPES = "bfloat16 float16 float32 float8_e4m3fn float8_e5m2 int4 int32"
FORMS = {
    **{
        f"torch {name}": lambda x, name=name: torch.tensor(x).to(getattr(torch, name))
        for name in TORCH_TYPES.split()
    },
    **{
        f"jax {name}": lambda x, name=name: jnp.array(x).astype(getattr(jnp, name))
        for name in JAX_TYPES.split()
    },
    "with a gradient": lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True) * 1,
    "parameter": lambda x: torch.nn.Parameter(torch.tensor(x)),
    "inference mode": torch.inference_mode()(lambda x: torch.tensor(x) * 1),
    "strided": lambda x: torch.stack([torch.tensor(x)] * 2, -1)[..., 0],
    "conjugate view": lambda x: torch.tensor(x, dtype=torch.complex64).conj(),
    "negative view": lambda x: (torch.tensor(x) * -1j).conj().imag,
    "sparse": lambda x: torch.tensor(x, dtype=torch.bfloat16).to_sparse(),
    "compressed sparse": lambda x: torch.atleast_2d(torch.tensor(x)).to_sparse_csr(),
    "quantized": lambda x: torch.quantize_per_tensor(torch.tensor(x), 0.5, 3, torch.qint8),
    "jax sparse": lambda x: sparse.BCOO.fromdense(jnp.array(x, jnp.bfloat16)),
    "list of tensors": lambda x: [
        *torch.atleast_1d(torch.tensor(x, requires_grad=True).bfloat16())
    ],
    "byte-swapped": lambda x: np.array(x, ">f4"),
    "long double": lambda x: np.array(x, np.longdouble),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@each_form
def test_an_action(form):
    made = Action(continuous={"a": form(ROWS[0]), "b": form(3.0)}, discrete={"c": form(2.0)})
    assert (made.continuous, made.discrete) == ({"a": ROWS[0], "b": [3]}, {"c": 2})
    for array in (form(ROWS[0]), form(ROWS[:1])):
        assert Action.from_array(array, {"a": 2, "b": 1}).continuous == {"a": [1, 0], "b": [2]}


@each_form
def test_a_chunk_whose_fields_are_set_afterwards(form):
    chunk = [Action(extra={"predicted_path": {"ee_pos": form(ROWS)}}) for _ in ROWS]
    for action, row in zip(chunk, ROWS, strict=True):
        action.continuous["a"] = form(row)
    sent = [*map(json.loads, encode_actions(chunk, None))]
    assert [action["continuous"]["a"] for action in sent] == ROWS
    assert sent[0]["extra"] == {"predicted_path": {"ee_pos": ROWS}}


@each_form
def test_the_converters(form):
    twist = {"shape": [6], "frame": "world", "unit_step": {"metres": 10, "radians": 0}}
    spec = Spec(control_hz=1, observation={}, action={"continuous": {"ee_twist": twist}}, base={})
    obs = Observation(proprio={"ee_pos": [0, 0, 0]})
    config = {"embodiment": "point", "frame": "base", "rotation": "none", "encoding": "timed"}
    converter = ActionFormat(FormatConfig(**config, gripper=None, normalisation=None, slots=2))
    assert converter.decode([form(ROWS)], obs, spec) == converter.decode(ROWS, obs, spec)
    assert converter.decode(form(ROWS), obs, spec) == converter.decode(ROWS, obs, spec)
    assert converter.encode([Track(form(ROWS))], obs, spec).tolist() == ROWS


def test_an_image():
    image = torch.arange(24, dtype=torch.uint8).reshape(3, 2, 4).permute(1, 2, 0)
    assert decode_image(encode_image(image)).tolist() == image.tolist()


def test_an_error_names_the_authors_line_between_torchs():
    @torch.inference_mode()
    def act():
        return torch.nn.Linear(2, 2)(torch.zeros(3))

    with pytest.raises(RuntimeError) as raised:
        act()
    assert report(raised.value).endswith(f"(cases.py, line {raised.traceback[2].lineno + 1})")
