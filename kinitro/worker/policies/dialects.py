"""Clients for servers that speak openpi's or vla-eval's protocol: msgpack over a websocket.

What a server sends is read as plain data, and only its actions are ever made into an array.
"""

import math
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import msgpack
import numpy as np
from numpy.typing import NDArray

from kinitro.errors import Fault, PolicyFault
from kinitro.protocol import Health, TaskConfig, unpack
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.policies.client import LOCAL_FAULT_SECONDS, Client
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.mapping import Layout, ServerMapping
from kinitro.worker.policies.websocket import WebSocket

_LONGEST_LIST = 4096
_NUMERIC_DTYPE = re.compile(r"[<>|=]?(f[248]|[iu][1248])")
_ARRAY_FIELDS = ("__ndarray__", "data", "dtype", "shape")


class _SocketClient(Client):
    """Each episode has a connection of its own, which `health` opens."""

    array_keys: ClassVar[tuple[str, ...] | tuple[bytes, ...]]
    input_keys: ClassVar[tuple[str, str]]
    """The protocol's usual keys for the state and the instruction."""
    _layout: Layout

    def __init__(self, endpoint: Endpoint, mapping: ServerMapping) -> None:
        mapping.require_distinct_keys(*self.input_keys, *self._image_keys(mapping))
        self.endpoint = endpoint
        self._mapping = mapping
        self._socket = WebSocket(endpoint)
        self._pack: Callable[[object], bytes] = msgpack.Packer(default=self._packable).pack

    def health(self, allowance: float) -> Health:
        self.has_sent_observation = False
        with self._exchange(allowance):
            self._socket.open()
            self._greet()
        return Health(concurrency=self._mapping.concurrency, history=self._mapping.history)

    def reset(self, config: TaskConfig, spec: Spec, allowance: float) -> None:
        self._layout = Layout(self._mapping, spec, config.task_name)

    def encode(
        self, observation: Observation, step: int | None = None, history: Sequence[Observation] = ()
    ) -> bytes:
        layout = self._layout
        inputs = layout.inputs(observation, *self.input_keys, history)
        return self._request(layout.images(observation, history), inputs)

    def act(self, request: bytes, allowance: float, queue_allowance: float = 0.0) -> list[Action]:
        with self._exchange(allowance, LOCAL_FAULT_SECONDS):
            reply = self._ask(request)
            key = self._mapping.actions_key
            if key not in reply:
                raise PolicyFault(f"the reply has no {key!r}; it has: {list(reply)}")
            return self._layout.actions(self._numbers(reply[key]))

    def end(self, bound: float) -> None:
        # The score is settled, and the connection is closed in any case.
        with suppress(Fault), self._socket.within(bound):
            if self._socket.is_open and not self._socket.overdue:
                self._say_goodbye()
            elif self._socket.is_open and self._mapping.concurrency == 1:
                self._socket.receive()  # Else the next episode would queue behind this request.
        self.close()

    def close(self) -> None:
        self._socket.leave()

    @abstractmethod
    def _image_keys(self, mapping: ServerMapping) -> list[str]: ...

    @abstractmethod
    def _request(self, images: dict[str, Any], inputs: dict[str, Any]) -> bytes: ...

    @abstractmethod
    def _greet(self) -> None: ...

    @abstractmethod
    def _ask(self, request: bytes) -> dict[Any, Any]: ...

    def _say_goodbye(self) -> None:
        """Optional."""

    @contextmanager
    def _exchange(self, allowance: float, extension: float = 0.0) -> Iterator[None]:
        try:
            with self._socket.within(allowance, extension):
                yield
        except PolicyFault as error:
            raise self._fault(f"{self.endpoint.dialect}: {error}", type(error)) from None

    def _send_observation(self, request: bytes) -> None:
        self.has_sent_observation |= self._socket.is_open
        self._socket.send(request)

    def _receive(self) -> dict[Any, Any]:
        message = self._socket.receive()
        if isinstance(message, str):  # openpi sends its traceback so.
            last_line = message.strip().rpartition("\n")[2]
            raise PolicyFault(f"the server failed: {last_line}")
        try:
            document = unpack(message, _LONGEST_LIST)
        except ValueError as error:
            raise PolicyFault(str(error)) from None
        if not isinstance(document, dict):
            raise PolicyFault(f"expected a msgpack map, got {type(document).__name__}")
        return document

    def _packable(self, array: NDArray[Any]) -> dict[Any, Any]:
        fields = (True, array.tobytes(), array.dtype.str, array.shape)
        return dict(zip(self.array_keys, fields, strict=True))

    def _numbers(self, value: object) -> NDArray[Any]:
        if isinstance(value, list):
            if len(value) == 1 and isinstance(value[0], list):  # A batch of one.
                value = value[0]
            rows = value if all(isinstance(row, list) for row in value) else [value]
            numbers = all(type(number) in (int, float) for row in rows for number in row)
            if numbers and len({len(row) for row in rows}) == 1:
                return np.array(rows, np.float64)
        if not isinstance(value, dict) or self.array_keys[0] not in value:
            raise PolicyFault("the actions are neither an array nor equal lists of numbers")
        data, dtype, shape = (value.get(key) for key in self.array_keys[1:])
        if not isinstance(dtype, str) or not _NUMERIC_DTYPE.fullmatch(dtype):
            raise PolicyFault(f"the actions must be floats or integers, not {_brief(dtype)}")
        if not (
            isinstance(data, bytes)
            and isinstance(shape, list)
            and len(shape) <= 3
            and all(type(side) is int and side > 0 for side in shape)
            and math.prod(shape) * np.dtype(dtype).itemsize == len(data)
        ):
            raise PolicyFault("the actions' array is empty, or its shape does not fit its data")
        return np.frombuffer(data, dtype).reshape(shape)


def _brief(value: object) -> str:
    """A stranger's list may be nested too deeply to print."""
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else repr(value)


class OpenpiClient(_SocketClient):
    array_keys = tuple(field.encode() for field in _ARRAY_FIELDS)
    input_keys = "observation/state", "prompt"

    def _request(self, images: dict[str, Any], inputs: dict[str, Any]) -> bytes:
        return self._pack(images | inputs)

    def _image_keys(self, mapping: ServerMapping) -> list[str]:
        return list(mapping.cameras)

    def _greet(self) -> None:
        self._receive()  # The checkpoint's metadata, which has no fixed form.

    def _ask(self, request: bytes) -> dict[Any, Any]:
        # Replies are not numbered, so a spare one would be taken for the next step's.
        if self._socket.has_message():
            self._receive()
            raise PolicyFault("the server sent a reply that was not asked for")
        self._send_observation(request)
        return self._receive()


class VlaEvalClient(_SocketClient):
    array_keys = _ARRAY_FIELDS
    input_keys = "state", "task_description"
    _sequence = 0

    def reset(self, config: TaskConfig, spec: Spec, allowance: float) -> None:
        super().reset(config, spec, allowance)
        # It has no reply, so its failure shows at the first action.
        task = {"name": config.task_name, **config.model_dump()}
        with self._exchange(allowance):
            self._socket.send(self._message("episode_start", {"task": task}))

    def _request(self, images: dict[str, Any], inputs: dict[str, Any]) -> bytes:
        return self._message("observation", {"images": images} | inputs)

    def _image_keys(self, mapping: ServerMapping) -> list[str]:
        return ["images"]

    def _greet(self) -> None:
        hello = {"harness_version": "kinitro", "protocol_version": 1}
        self._socket.send(self._message("hello", hello))
        if (version := self._expect("hello").get("protocol_version")) != 1:
            raise PolicyFault(f"expected protocol version 1, got {_brief(version)}")

    def _ask(self, request: bytes) -> dict[Any, Any]:
        self._send_observation(request)
        return self._expect("action")

    def _say_goodbye(self) -> None:
        self._socket.send(self._message("episode_end", {}))

    def _message(self, kind: str, payload: dict[str, Any]) -> bytes:
        self._sequence += 1
        return self._pack(
            {"type": kind, "payload": payload, "seq": self._sequence, "timestamp": time.time()}
        )

    def _expect(self, wanted: str) -> dict[Any, Any]:
        message = self._receive()
        kind, payload, sequence = (message.get(key) for key in ("type", "payload", "seq"))
        if not isinstance(payload, dict):
            raise PolicyFault("expected a message with a type, a payload and a seq")
        if kind == "error":
            error = payload.get("error")
            raise PolicyFault(f"the server failed: {error if isinstance(error, str) else '?'}")
        if (kind, sequence) != (wanted, self._sequence):
            raise PolicyFault(
                f"expected {wanted!r} with seq {self._sequence}, "
                f"got {_brief(kind)} with seq {_brief(sequence)}"
            )
        return payload


DIALECTS: dict[str, Callable[[Endpoint, ServerMapping], Client]] = {
    "openpi": OpenpiClient,
    "vla-eval": VlaEvalClient,
}
