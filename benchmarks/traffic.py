"""The soak's mix of calls, good and bad, each with the outcomes that are acceptable."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from itertools import cycle
from typing import Any, NamedTuple

import grpc

from heedful._wire.status import translate
from heedful.v1 import inference_pb2 as pb
from heedful.v1.inference_pb2_grpc import InferenceServiceStub

RIGHT, WRONG = "a right answer", "A WRONG ANSWER"
SEND_SECONDS = 5  # how long the server waits for a stalled reader
_OVERLOAD = {"QUEUE_FULL", "QUEUE_BYTES_FULL", "QUEUE_TOO_SLOW"}
_TIMEOUT = 300

_BAD_INPUT: list[dict[str, Any]] = [
    {},
    {"text": " "},
    {"text": "x", "model": "no-such-model"},
    {"text": "x", "decoding": {"num_beams": 99}},
    {"text": "x", "output": {"attention": {"cross": True, "layers": {"values": [99]}}}},
    {"token_ids": {"ids": [5, -1]}},
    {"token_ids": {"ids": [5] * 5000}},
]
_HUGE_TEXT = pb.GenerateRequest(text="word " * 400_000)


class Kind(NamedTuple):
    name: str
    share: float  # in percent
    send: Callable[[str], Awaitable[object]]  # from a text to its answer, which must never vary
    is_useful: bool = True
    may_end: frozenset[str] = frozenset()  # besides a right answer and overload

    def allows(self, ending: str) -> bool:
        return ending == RIGHT or ending in _OVERLOAD or ending in self.may_end


class Traffic:
    """A stock client that never retries. The int8 path repeats to the bit, so answers must too."""

    def __init__(self, target: str, texts: list[str], connections: int) -> None:
        self._texts, self._rng = texts, random.Random(0)
        self._answers: dict[tuple[str, str], object] = {}
        self._stubs = _stubs(target, connections, ("grpc.max_receive_message_length", -1))
        # Without BDP probing the flow-control window stays small, so a stall shows at once.
        self._narrow_stubs = _stubs(target, connections, ("grpc.http2.bdp_probe", 0))
        refused = {"EMPTY_INPUT", "UNKNOWN_MODEL", "INVALID_OPTION", "INVALID_ATTENTION"}
        refused |= {"UNKNOWN_TOKEN", "SOURCE_TOO_LONG"}
        self.kinds = [
            Kind("greedy", 47, self._generate),
            Kind("streamed", 10, self._streamed),
            Kind("maps", 10, lambda text: self._generate(text, output={"attention": {"cross": 1}})),
            Kind("4 beams", 8, lambda text: self._generate(text, decoding={"num_beams": 4})),
            Kind("aligned score", 4, self._scored),
            Kind("document", 1, self._document),
            Kind("cancelled", 6, self._cancelled, False, frozenset({"CANCELLED"})),
            Kind("short deadline", 6, self._hurried, False, frozenset({"DEADLINE_EXCEEDED"})),
            Kind("stalled reader", 0.5, self._stalled, False, frozenset({"READER_TOO_SLOW"})),
            Kind("bad input", 7.4, self._bad, False, frozenset(refused)),
            Kind("huge text", 0.1, self._huge, False, frozenset({"SOURCE_TOO_LONG"})),
        ]

    async def learn_answers(self) -> None:
        """One call at a time, from a server with nothing else to do."""
        for text in self._texts:
            for kind in self.kinds:
                if kind.is_useful:
                    self._answers[kind.name, text] = await kind.send(text)
            for name in ("cancelled", "short deadline"):
                self._answers[name, text] = self._answers["greedy", text]
            self._answers["stalled reader", text] = await self._stalled(text, seconds=0)

    def draw(self) -> Kind:
        return self._rng.choices(self.kinds, [kind.share for kind in self.kinds])[0]

    async def call(self, kind: Kind) -> str:
        """How it ended: RIGHT, WRONG, the server's reason, or else the bare status."""
        text = self._rng.choice(self._texts)
        try:
            answer = await kind.send(text)
        except grpc.aio.AioRpcError as failure:
            error = translate(failure, "the server")  # type: ignore[arg-type]
            return error.reason or failure.code().name
        except TimeoutError:
            return "CANCELLED"
        return RIGHT if answer == self._answers.get((kind.name, text)) else WRONG

    async def _generate(self, text: str, timeout: float = _TIMEOUT, **fields: Any) -> object:
        reply = await next(self._stubs).Generate(
            pb.GenerateRequest(text=text, **fields), timeout=timeout
        )
        return list(reply.result.hypotheses)

    async def _streamed(self, text: str) -> object:
        events = next(self._stubs).StreamGenerate(
            pb.StreamGenerateRequest(text=text), timeout=_TIMEOUT
        )
        return "".join([event.piece.text async for event in events])

    async def _scored(self, text: str) -> object:
        request = pb.ScoreRequest(text=text, target_text=text, output=pb.OutputOptions(align=True))
        return list((await next(self._stubs).Score(request, timeout=_TIMEOUT)).result.hypotheses)

    async def _document(self, text: str) -> object:
        request = pb.GenerateDocumentRequest(text="\n\n".join([text] * 4))
        return (await next(self._stubs).GenerateDocument(request, timeout=_TIMEOUT)).text

    async def _cancelled(self, text: str) -> object:
        """Cancels calls: some while they are queued, and some while they run."""
        return await asyncio.wait_for(self._generate(text), 10 ** self._rng.uniform(-2.5, 1))

    async def _hurried(self, text: str) -> object:
        return await self._generate(text, timeout=10 ** self._rng.uniform(-2.5, 0))

    async def _stalled(self, text: str, seconds: float = 2 * SEND_SECONDS) -> object:
        maps = pb.OutputOptions(attention=pb.AttentionSpec(encoder=True))
        request = pb.StreamScoreRequest(text=text * 4, target_text="Ja.", output=maps)
        stream = next(self._narrow_stubs).StreamScore(request, timeout=_TIMEOUT)
        await stream.read()
        await asyncio.sleep(seconds)
        chunks = []
        while (event := await stream.read()) is not grpc.aio.EOF:
            chunks.append(hash(event.chunk.data))
        return chunks

    async def _bad(self, _: str) -> object:
        request = pb.GenerateRequest(**self._rng.choice(_BAD_INPUT))
        return await next(self._stubs).Generate(request, timeout=_TIMEOUT)

    async def _huge(self, _: str) -> object:
        return await next(self._stubs).Generate(_HUGE_TEXT, timeout=_TIMEOUT)


def _stubs(target: str, connections: int, option: tuple[str, int]) -> Iterator[Any]:
    """They take turns, and each has a connection of its own."""
    options = [option, ("grpc.use_local_subchannel_pool", 1)]
    channels = [grpc.aio.insecure_channel(target, options) for _ in range(connections)]
    return cycle(map(InferenceServiceStub, channels))
