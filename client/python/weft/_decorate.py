"""Spans as decorators. A wrapper is the same kind of function as the one it wraps."""

import functools
import inspect
from typing import Any, Callable

from ._weft import Span, chain_call, chain_is_lendable

Function = Callable[..., Any]


def _plain(function: Function, template: Span, name: str) -> Function:
    def wrapper(*args: Any, **keywords: Any) -> Any:
        if template._is_idle():
            return function(*args, **keywords)
        with template._copy(name):
            if chain_is_lendable():
                return chain_call(function, args, keywords)
            return function(*args, **keywords)

    return wrapper


def _generator(function: Function, template: Span, name: str) -> Function:
    def wrapper(*args: Any, **keywords: Any) -> Any:
        with template._copy(name):
            return (yield from function(*args, **keywords))

    return wrapper


def _coroutine(function: Function, template: Span, name: str) -> Function:
    async def wrapper(*args: Any, **keywords: Any) -> Any:
        with template._copy(name):
            return await function(*args, **keywords)

    return wrapper


def _async_generator(function: Function, template: Span, name: str) -> Function:
    async def wrapper(*args: Any, **keywords: Any) -> Any:
        with template._copy(name):
            inner = function(*args, **keywords)
            resumption = inner.asend(None)
            while True:
                try:
                    item = await resumption
                except StopAsyncIteration:
                    return
                try:
                    resumption = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    resumption = inner.athrow(error)

    return wrapper


def decorate(template: Span, function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(template, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a span decorates a function, not {function!r}")
    if inspect.isasyncgenfunction(function):
        wrap = _async_generator
    elif inspect.iscoroutinefunction(function):
        wrap = _coroutine
    else:
        wrap = _generator if inspect.isgeneratorfunction(function) else _plain
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return functools.wraps(function)(wrap(function, template, name))
