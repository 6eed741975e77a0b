"""Request chains: one identity for a request, across tasks, threads and processes."""

from __future__ import annotations

from . import _weft

_NONE = (0, 0, 0, 0, 0)


class Chain:
    """A place in a request's chain. It can be pickled, and is false if it stands for none."""

    def __init__(self, source: Chain | str | bytes | None = None) -> None:
        """Reads a W3C traceparent or HiTrace's 16 bytes. Anything malformed is none."""
        self._fields: _weft._Fields = _NONE
        if isinstance(source, Chain):
            self._fields = source._fields
        elif isinstance(source, str):
            # Padded, so that it is never taken for the binary form.
            self._fields = _weft.chain_decode(source.encode(errors="replace").ljust(17))
        elif source is not None:
            self._fields = _weft.chain_decode(bytes(memoryview(source)))

    @property
    def id(self) -> str:
        """What `weft dump --chain` takes."""
        high, low = self._fields[:2]
        return f"{high << 64 | low:x}"

    @property
    def traceparent(self) -> str:
        return _weft.chain_encode(self._fields)[1]

    def __bytes__(self) -> bytes:
        return _weft.chain_encode(self._fields)[0]

    def __bool__(self) -> bool:
        return any(self._fields[:2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and self._fields == other._fields

    def __hash__(self) -> int:
        return hash(self._fields)

    def __repr__(self) -> str:
        return f"weft.Chain({self.traceparent!r})"


def _wrap(fields: _weft._Fields) -> Chain:
    result = Chain()
    result._fields = fields
    return result


def current_chain() -> Chain:
    """The chain that this code runs in."""
    return _wrap(_weft.chain_get())


def chain_child() -> Chain:
    """The identity to hand to a callee. An arrow leads from the open span to the callee's first."""
    return _wrap(_weft.chain_child())


class chain:
    """A block that runs in the caller's chain; without one, in the current chain or a new one."""

    def __init__(self, caller: Chain | str | bytes | None = None) -> None:
        self._caller = Chain(caller)
        self._states: list[tuple[object, ...]] = []

    def __enter__(self) -> Chain:
        fields, state = _weft.chain_enter(self._caller._fields)
        self._states.append(state)
        return _wrap(fields)

    def __exit__(self, *_: object) -> None:
        _weft.chain_leave(*self._states.pop())

    async def __aenter__(self) -> Chain:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()
