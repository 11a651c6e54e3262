"""Relations between parameters, written so that an importer can check them without SymPy."""

from __future__ import annotations

from cobond_fmus.language.component import Contents
from cobond_fmus.language.declarations import Computed, Declaration
from cobond_fmus.language.model import Requirement
from cobond_fmus.language.terms import Condition, Node, Number

_WORDS = {"&": "and", "|": "or", "~": "not", "negative": "-", "minimum": "min", "maximum": "max"}


def requirement(condition: Condition, contents: Contents) -> Requirement:
    names: dict[str, int] = {}

    def formula(node: Node) -> str:
        if isinstance(node, Number):
            return f"({node.value * (node.unit.factor if node.unit else 1)!r})"
        if isinstance(node, Declaration):
            if isinstance(declared := contents.variables[node.name], Computed):
                return formula(declared.equation.operands[1])
            unit = declared.unit
            name = f"x{names.setdefault(node.name, len(names))}"
            return f"({name} * {unit.factor!r})" if unit and unit.factor != 1 else name
        word, operands = _WORDS.get(node.operator, node.operator), list(map(formula, node.operands))
        if node.operator.isidentifier():
            return f"{word}({', '.join(operands)})"
        return f"(not {operands[0]})" if word == "not" else f"({f' {word} '.join(operands)})"

    return Requirement(repr(condition), formula(condition), tuple(names))
