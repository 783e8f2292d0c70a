"""Arithmetic over a table's variables, such as `CH / CBL`. It is interpreted, never executed."""

import ast
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from paleoml.exceptions import SettingsError
from paleoml.utils.arrays import FloatArray
from paleoml.utils.formatting import format_list

_OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_FUNCTIONS = {"sqrt": np.sqrt, "log": np.log, "acos": np.arccos, "degrees": np.degrees}


@lru_cache
def list_variable_names(formula: str) -> Sequence[str]:
    """Return the names that `formula` reads. A name with spaces or operators needs `backticks`."""
    names = (
        node.id if isinstance(node, ast.Name) else node.value
        for node in ast.walk(_parse_formula(formula))
        if isinstance(node, ast.Name | ast.Constant)
    )
    return tuple(dict.fromkeys(n for n in names if isinstance(n, str) and n not in _FUNCTIONS))


def evaluate_formula(formula: str, variables: Mapping[str, FloatArray]) -> FloatArray:
    """Return the formula's value per sample; NaN where it is not finite."""

    def evaluate_node(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)) if name in variables:
                return variables[name]
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -evaluate_node(operand)
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](evaluate_node(left), evaluate_node(right))
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](evaluate_node(argument))
        raise SettingsError(
            f"The formula {formula!r} cannot use {ast.unparse(node)!r}. It may hold measured "
            f"variables, numbers, + - * / ** and {format_list(_FUNCTIONS)}."
        )

    with np.errstate(all="ignore"):
        result = evaluate_node(_parse_formula(formula))
    return np.where(np.isfinite(result), result, np.nan)


@lru_cache
def _parse_formula(formula: str) -> ast.expr:
    try:
        quoted = re.sub(r"`([^`]*)`", lambda match: repr(match[1]), formula.strip())
        return ast.parse(quoted, mode="eval").body
    except SyntaxError as error:
        raise SettingsError(f"The formula {formula!r} cannot be read: {error.msg}.") from None
