"""Reads a method as a syntax tree, and makes a copy of the method from an edited tree."""

import ast
import linecache
import warnings
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import NamedTuple


def _cell_of(wrapper: FunctionType, function: object) -> CellType | None:
    for cell in wrapper.__closure__ or ():
        if cell != CellType() and cell.cell_contents is function:
            return cell
    return None


def innermost(function: object) -> FunctionType | None:
    """The function within any decorators, if each is a function that holds the next in its closure."""
    while isinstance(function, FunctionType):
        if (inner := getattr(function, "__wrapped__", None)) is None:
            return function
        if _cell_of(function, inner) is None:
            break
        function = inner
    return None


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """A copy of a function and its decorators, whose innermost function runs `code`."""
    closure = function.__closure__ or ()
    if (inner := getattr(function, "__wrapped__", None)) is not None:
        old, new = _cell_of(function, inner), CellType(with_code(inner, code))
        code, closure = function.__code__, tuple(new if cell is old else cell for cell in closure)
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


class Source(NamedTuple):
    """A function's definition, within its whole file, on which its bytecode depends."""

    file: ast.Module
    definition: ast.FunctionDef
    running: CodeType

    def compile(self) -> CodeType | None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Importing the file has shown them.
            whole = compile(self.file, self.running.co_filename, "exec", dont_inherit=True)
        place = self.running.co_name, self.running.co_firstlineno
        return next((each for each in _codes_in(whole) if (each.co_name, each.co_firstlineno) == place), None)


def read(function: FunctionType) -> Source | None:
    """None unless the function's file is there, and compiles to the very code that the function runs."""
    code = function.__code__
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            file = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
        for node in ast.walk(file):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if first_line == code.co_firstlineno:
                    source = Source(file, node, code)
                    return source if source.compile() == code else None
    except (SyntaxError, ValueError):
        pass
    return None
