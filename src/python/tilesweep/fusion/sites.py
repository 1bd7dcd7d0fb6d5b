"""Finds the calls in a `forward` that are certain to get the same input, and edits them to share a product.

Calls are fused only if they take the same variable, in straight-line code, with nothing between them that
could change it or skip one of them. `self.k_proj(x)` then becomes `self.k_proj(x) if fused is None else
fused[1]`, where the first of the calls sets `fused = self._fused_product(site, x)`. So the original calls
still run whenever that method declines.
"""

import ast
import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from torch import nn

# Expressions that always evaluate each of their parts, from left to right, and change nothing themselves.
_PURE = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List),
    *(ast.Starred, ast.keyword, ast.BinOp, ast.UnaryOp),
)
_RESHAPES = frozenset({"view", "reshape", "unflatten"})
_TRANSPOSES = frozenset({"transpose", "permute"})
_PURE_METHODS = _RESHAPES | _TRANSPOSES | {"contiguous", "size", "flatten", "unsqueeze", "to", "float"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_FEWEST_LAYERS_WORTH_COPIES = 3


class Children(NamedTuple):
    """The names of a module's children, by what is known of them."""

    layers: frozenset[str]
    norms: frozenset[str]
    stock_norms: frozenset[str]  # Those of PyTorch and transformers, which take any strides.


class Site(NamedTuple):
    """Layers that get the same input."""

    layers: tuple[str, ...]
    dense: bool = False  # Whether each result must be contiguous, and not some columns of the whole.
    # A gate and an up have one of these: the activation's name, or the module's attribute that holds it.
    activation: str | None = None
    activation_attribute: str | None = None

    @property
    def gated(self) -> bool:
        return bool(self.activation or self.activation_attribute)


def _evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """The steps of a statement in the order that they run. One that may skip its parts is a single step."""
    if isinstance(node, ast.Assign):
        parts: list[Any] = [node.value, *node.targets]
    elif isinstance(node, ast.Call) and node.keywords and any(isinstance(a, ast.Starred) for a in node.args):
        parts = []  # These run in another order than they are written.
    else:
        is_plain = isinstance(node, (*_PURE, ast.Call, ast.Return, ast.Expr))
        parts = list(ast.iter_child_nodes(node)) if is_plain else []
    for part in parts:
        if isinstance(part, (ast.expr, ast.keyword)):
            yield from _evaluated(part)
    yield node


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Each list of statements in a function's own scope."""
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield value
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*_SCOPES, ast.expr)):
            yield from _blocks(child)


def _assigned_name(statement: ast.AST) -> str | None:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return targets[0].id if len(targets) == 1 and isinstance(targets[0], ast.Name) else None


def _method(node: ast.AST) -> ast.Attribute | None:
    return node.func if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _mentions(node: ast.AST, name: str) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id == name]


class _Editor(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef, children: Children, names: Mapping[str, object]) -> None:
        self.function, self.children, self.names = function, children, names
        self.owner = [*function.args.posonlyargs, *function.args.args][0].arg
        self.parents = {part: node for node in ast.walk(function) for part in ast.iter_child_nodes(node)}
        self.sites: list[Site] = []
        # For each expression that a site replaces: how to get the site's result, and what to take from it.
        self.edits: dict[ast.AST, tuple[str, str]] = {}
        self.fused_calls: set[ast.AST] = set()

    def attribute(self, node: ast.AST) -> str | None:
        """The name in `self.name`."""
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            return node.attr if node.value.id == self.owner else None
        return None

    def child_call(self, node: ast.AST, among: frozenset[str]) -> tuple[str, ast.expr] | None:
        """The name and argument in `self.name(argument)`."""
        if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
            name = self.attribute(node.func)
            return (name, node.args[0]) if name is not None and name in among else None
        return None

    def layer_call(self, node: ast.AST) -> tuple[str, str] | None:
        """The layer and variable in `self.layer(variable)`."""
        layer, argument = self.child_call(node, self.children.layers) or ("", None)
        is_free = isinstance(argument, ast.Name) and node not in self.fused_calls
        return (layer, argument.id) if is_free and isinstance(argument, ast.Name) else None

    def add(self, site: Site, variable: str, calls: list[Any], replaced: list[tuple[Any, str]]) -> None:
        """`replaced` has expressions in the order that they run, each with what it takes from the result."""
        result = f"_tilesweep_{len(self.sites)}"
        get = f"({result} := {self.owner}._fused_product({len(self.sites)}, {variable}))"
        for node, take in replaced:
            self.edits[node], get = (get, take.format(result)), result
        self.sites.append(site)
        self.fused_calls.update(calls)

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if node not in self.edits:
            return node
        get, take = self.edits[node]
        choice: Any = ast.parse(f"... if {get} is None else {take}", mode="eval").body
        for part in ast.walk(choice):
            ast.copy_location(part, node)
        choice.body = node
        return choice

    def resolve(self, node: ast.expr) -> object:
        """What a dotted global name stands for."""
        if isinstance(node, ast.Attribute):
            return getattr(self.resolve(node.value), node.attr, None)
        return self.names.get(node.id) if isinstance(node, ast.Name) else None

    def activation(self, node: ast.AST) -> Site | None:
        """A site with no layers yet, if this may be a call of an activation."""
        if not isinstance(node, ast.Call) or len(node.args) != 1:
            return None
        options = [(each.arg, getattr(each.value, "value", None)) for each in node.keywords]
        if not options and (attribute := self.attribute(node.func)):
            return Site((), activation_attribute=attribute)
        function = self.resolve(node.func)
        if function is nn.functional.silu and not options:
            return Site((), activation="silu")
        is_gelu = function is nn.functional.gelu and options == [("approximate", "tanh")]
        return Site((), activation="gelu_tanh") if is_gelu else None

    def find_gated(self, block: list[ast.stmt]) -> None:
        for index, statement in enumerate(block):
            for step in _evaluated(statement):
                if isinstance(step, ast.BinOp) and isinstance(step.op, ast.Mult):
                    for factors in ((step.left, step.right), (step.right, step.left)):
                        self.match_gated(block[:index], statement, step, *factors)

    def match_gated(
        self, earlier: list[ast.stmt], statement: ast.stmt, product: ast.expr, left: ast.expr, right: ast.expr
    ) -> None:
        """`activation(self.gate(x)) * self.up(x)`, any part of which the last statements may have named."""
        definitions: list[Any] = []

        def value(node: ast.expr) -> Any:
            for each in earlier if isinstance(node, ast.Name) else ():
                name = _assigned_name(each)
                if name == getattr(node, "id", "") and len(_mentions(self.function, name or "")) == 2:
                    definitions.append(each)
                    return definitions[-1].value
            return node

        if (site := self.activation(activated := value(left))) is None:
            return
        calls = [value(activated.args[0]), value(right)]
        gate, up = map(self.layer_call, calls)
        if gate is None or up is None or gate[1] != up[1] or gate[0] == up[0]:
            return
        last = earlier[len(earlier) - len(definitions) :]
        if definitions:
            steps = list(_evaluated(statement))
            before = steps[: steps.index(next(_evaluated(product)))]
            if set(definitions) != set(last) or not all(isinstance(each, _PURE) for each in before):
                return
        named: list[Any] = last
        replaced = [*((each.value, "None") for each in named), (product, "{}[0]")]
        self.add(site._replace(layers=(gate[0], up[0])), gate[1], calls, replaced)

    def find_shared(self, block: list[ast.stmt]) -> None:
        run: dict[str, ast.AST] = {}
        variable = ""
        results: set[object] = set()  # Expressions and variables that come from the run's results.
        for step in (each for statement in block for each in _evaluated(statement)):
            call = self.layer_call(step)
            goes_on = call[1] == variable and call[0] not in run if call else self.follow(step, results)
            if not goes_on or (getattr(step, "id", None) == variable and _is_written(step)):
                self.add_shared(block, run, variable)
                run, results = {}, set()
            if call:
                run[call[0]], variable = step, call[1]
                results.add(step)
        self.add_shared(block, run, variable)

    def follow(self, step: ast.AST, results: set[object]) -> bool:
        """Whether a step can change no tensor other than `results`, which this brings up to date."""
        if norm := self.child_call(step, self.children.norms):
            is_harmless = is_result = norm[1] in results
        elif (method := _method(step)) and self.attribute(method) is None:
            is_result = method.value in results
            is_harmless = method.attr in _PURE_METHODS and (is_result or method.attr == "size")
        elif isinstance(step, ast.Call):
            is_harmless, is_result = self.resolve(step.func) is len, False
        elif isinstance(step, ast.Name):
            is_harmless, is_result = True, step.id in results
            if _is_written(step):
                results.discard(step.id)
        elif isinstance(step, ast.Assign):
            if step.value in results:
                results.add(_assigned_name(step))
            return True
        else:
            is_harmless = isinstance(step, _PURE) and (isinstance(step, ast.Tuple) or not _is_written(step))
            is_result = False
        if is_result:
            results.add(step)
        return is_harmless

    def add_shared(self, block: list[ast.stmt], run: dict[str, ast.AST], variable: str) -> None:
        reshapes = [self.reshapes_into_heads(block, call) for call in run.values()]
        dense = None in reshapes
        if len(run) >= (_FEWEST_LAYERS_WORTH_COPIES if dense else 2):
            for method in () if dense else (each for found in reshapes for each in found or ()):
                method.attr = "reshape" if method.attr == "view" else method.attr
            replaced = [(call, f"{{}}[{index}]") for index, call in enumerate(run.values())]
            self.add(Site(tuple(run), dense), variable, list(run.values()), replaced)

    def reshapes_into_heads(self, block: list[ast.stmt], node: ast.AST) -> list[ast.Attribute] | None:
        """A result's reshapes, if it is only reshaped and transposed. Then it need not be contiguous."""
        reshapes: list[ast.Attribute] = []
        while True:
            parent = self.parents[node]
            if isinstance(parent, ast.Attribute) and parent is _method(self.parents[parent]):
                if parent.attr not in _RESHAPES:
                    return reshapes if parent.attr in _TRANSPOSES and reshapes else None
                reshapes.append(parent)
                node = self.parents[parent]
            elif self.child_call(parent, self.children.stock_norms):
                node = parent
            elif (name := _assigned_name(parent)) and parent in block:
                # Go on with the next statement that names it, if that reads it once and replaces it.
                later = block[block.index(parent) + 1 :]
                statement = next((each for each in later if _mentions(each, name)), parent)
                reads = [each for each in _mentions(statement, name) if not _is_written(each)]
                if statement is parent or _assigned_name(statement) != name or len(reads) != 1:
                    return None
                node = reads[0]
            else:
                return None


def _is_written(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))


def edit(
    function: ast.FunctionDef, children: Children, names: Mapping[str, object]
) -> tuple[list[Site], collections.Counter[str | None]]:
    """Edits a method in place. Returns its sites, and how often it calls each child.

    `names` are the globals and builtins that it sees.
    """
    editor = _Editor(function, children, names)
    calls = collections.Counter(
        editor.attribute(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)
    )
    if not any(map(_is_written, _mentions(function, editor.owner))):
        for block in list(_blocks(function)):
            editor.find_gated(block)
            editor.find_shared(block)
        editor.visit(function)
    return editor.sites, calls
