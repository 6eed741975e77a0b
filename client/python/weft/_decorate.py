"""Spans as decorators. A wrapper is the same kind of function as the one it wraps."""

import functools
import inspect
from keyword import iskeyword
from types import CodeType, FunctionType
from typing import Any, Callable

from ._weft import Span, chain_call, chain_is_lendable

Function = Callable[..., Any]

# With the function's own parameters: packing and unpacking them would cost three calls' time.
PLAIN = """\
def wrapper({parameters}):
    if _weft_is_idle():
        return _weft_function({arguments})
    with _weft_copy(_weft_name):
        if _weft_is_lendable():
            return _weft_call(_weft_function, {arguments})
        return _weft_function({arguments})
"""


def _parameters(code: CodeType) -> tuple[str, str]:
    """As a definition lists them, and as a call passes them on."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    named = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = ["*" + next(names)] if code.co_flags & inspect.CO_VARARGS else []
    others = ["**" + next(names)] if code.co_flags & inspect.CO_VARKEYWORDS else []
    arguments = positional + rest + [f"{name}={name}" for name in named] + others
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    parameters = positional + (rest or ["*"] * bool(named)) + named + others
    return ", ".join(parameters), ", ".join(arguments)


@functools.lru_cache(maxsize=1024)
def _compile(parameters: str, arguments: str) -> CodeType:
    source = PLAIN.format(parameters=parameters, arguments=arguments)
    module = compile(source, __file__ + " (wrapper)", "exec")
    return next(item for item in module.co_consts if isinstance(item, CodeType))


def _has_usable_names(code: CodeType) -> bool:
    return all(
        name.isidentifier() and not iskeyword(name) and not name.startswith("_weft_")
        for name in code.co_varnames
    )


def _plain(function: Function, template: Span, name: str) -> Function:
    scope = {
        "__name__": __name__,
        "_weft_function": function,
        "_weft_name": name,
        "_weft_is_idle": template._is_idle,
        "_weft_copy": template._copy,
        "_weft_is_lendable": chain_is_lendable,
        "_weft_call": chain_call,
    }
    if type(function) is not FunctionType or not _has_usable_names(function.__code__):
        return FunctionType(_compile("*args, **keywords", "*args, **keywords").replace(), scope)
    # A copy, because the interpreter specialises code for the one function that it calls.
    wrapper = FunctionType(_compile(*_parameters(function.__code__)).replace(), scope)
    wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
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
