"""Parses one SELECT, and refuses by name whatever a later step does not say that it understands."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.dialects.mysql import MySQL
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from hubbub import Refusal

MAX_DEPTH = 16
MAX_NODES = 50_000  # counts the parser's false starts too
Parameters = Sequence[Any] | Mapping[str, Any] | None
_MYSQL = MySQL()
_VALUES = (TokenType.STRING, TokenType.NUMBER, TokenType.TRUE, TokenType.FALSE)
_CALLS = ("COUNT", "SUM", "AVG", "MIN", "MAX", "MATCH", "AGAINST", "NATURAL_SORT_KEY")
_CLAUSES = [TokenType.WHERE, TokenType.GROUP_BY, TokenType.HAVING, TokenType.ORDER_BY, TokenType.LIMIT]
_FOREIGN = (TokenType.INTO, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.PIPE_GT)
_NAMES = {
    **dict.fromkeys(["add", "sub", "mul", "div", "intdiv", "mod", "neg"], "arithmetic"),
    **dict.fromkeys(["eq", "neq", "lt", "lte", "gt", "gte"], "a comparison as a value"),
    "is": "IS as a value",
    "matchagainst": "MATCH as a value, or its relevance,",
    "tuple": "a row of values",
    "expressions": "a second argument",
    "operation_modifiers": "a modifier of SELECT",
    "joins": "JOIN",
    "locks": "locking",
    "query": "a subquery",
    "select": "a subquery",
    "subquery": "a subquery",
    "regexplike": "REGEXP",
    "window": "a window function (OVER)",
    "column": "a field in place of a value",
    "literal": "a value in place of a field",
    "placeholder": "a parameter in place of a field",
    "parameter": "a variable",
    "sessionparameter": "a variable",
    "db": "a database's name",
}


class Parsed(NamedTuple):
    select: exp.Select
    values: list[Any]
    """The placeholder `:p0` stands for the first, and so on."""
    shape: str


def parse(sql: str, parameters: Parameters) -> Parsed:
    try:
        tokens = _MYSQL.tokenize(sql)
    except TokenError:
        raise Refusal("bad_sql", "a quote or a comment is not closed") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    _screen(tokens)
    tokens, values = _bind(tokens, parameters)
    try:
        (select,) = _MYSQL.parser(max_nodes=MAX_NODES).parse(tokens, sql)
    except ParseError as error:
        place = error.errors[0] if error.errors else {}
        near = f"{place.get('highlight', '')}{place.get('end_context', '')}"
        raise Refusal("bad_sql", f"this is not valid, or not supported, near: {near:.60}") from None
    if not isinstance(select, exp.Select):
        raise unsupported(select)
    _check_order(tokens)
    return Parsed(select, values, _shape(tokens))


def unsupported(what: Any, hint: str = "") -> Refusal:
    """`what` is a name, or a piece of the query."""
    if isinstance(what, exp.Expression):
        text = what.sql(_MYSQL, comments=False)
        called = re.match(r"\w+(?=\()", text) if isinstance(what, exp.Func) else None
        what = _NAMES.get(what.key) or (f"the function {called[0]}" if called else what.key.upper())
        hint = hint or text[:80]
    return Refusal("unsupported", f"{what} is not supported" + (f": {hint}" if hint else ""))


def allow_only(node: Any, *understood: str) -> None:
    for name, part in node.args.items():
        if part and name not in understood:
            raise unsupported(_NAMES.get(name) or name.strip("_").replace("_", " ").upper())


def _screen(tokens: list[Token]) -> None:
    if not tokens or tokens[0].token_type is not TokenType.SELECT:
        raise unsupported(f"{tokens[0].text.upper():.40}" if tokens else "an empty query", "only SELECT is")
    depth = 0
    for before, token in pairwise([tokens[0], *tokens]):
        # By the name that was typed, which the tree does not keep.
        is_call = (before.token_type, token.token_type) == (TokenType.VAR, TokenType.L_PAREN)
        if is_call and before.text.upper() not in _CALLS:
            raise unsupported(f"the function {before.text.upper():.40}")
        if token.token_type is TokenType.SEMICOLON:
            raise unsupported("more than one statement")
        if any(comment.startswith("!") for comment in token.comments):
            raise unsupported("a comment that MySQL would run, /*! */,")
        if token.token_type in _FOREIGN:
            raise unsupported(token.text.upper())
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if depth > MAX_DEPTH:
            raise Refusal("too_complex", f"parentheses nest at most {MAX_DEPTH} deep")


def _check_order(tokens: list[Token]) -> None:
    """sqlglot takes clauses in any order, though `LIMIT 3 WHERE …` would seem to mean something else."""
    depth, clauses = 0, []
    for token in tokens:
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if token.token_type in _CLAUSES and not depth:
            clauses.append(token)
    for first, second in pairwise(clauses):
        if _CLAUSES.index(first.token_type) > _CLAUSES.index(second.token_type):
            raise Refusal("bad_sql", f"{second.text.upper()} must come before {first.text.upper()}")


def _bind(tokens: list[Token], parameters: Parameters) -> tuple[list[Token], list[Any]]:
    """Numbers `?` and `:name` in the order of the text, which the tree does not keep."""
    given = dict(parameters if isinstance(parameters, Mapping) else enumerate(parameters or ()))
    renamed: list[Token] = []
    names: list[Any] = []
    remaining = iter(tokens)
    for token in remaining:
        if token.token_type not in (TokenType.PLACEHOLDER, TokenType.COLON):
            renamed.append(token)
            continue
        name = len(names) if token.text == "?" else next(remaining, token).text
        if name not in given:
            which = f"? number {name + 1}" if isinstance(name, int) else f":{name:.60}"
            raise Refusal("bad_parameter", f"no value was given for {which}")
        place = token.line, token.col, token.start, token.end
        renamed += Token(TokenType.COLON, ":", *place), Token(TokenType.VAR, f"p{len(names)}", *place)
        names.append(name)
    if not isinstance(parameters, Mapping) and len(given) > len(names):
        raise Refusal("bad_parameter", f"{len(given)} values were given for {len(names)} of ?")
    return renamed, [given[name] for name in names]


def _shape(tokens: list[Token]) -> str:
    """The same for queries that differ only in values, lengths of lists, case, quoting and spacing."""
    words = ("?" if token.token_type in _VALUES else token.text.lower() for token in tokens)
    shape = re.sub(r"(?:- )?(?:: p\d+|\?)", "?", " ".join(words))
    shape = re.sub(r" (?=[,).])|(?<=[(.]) ", "", shape)
    return re.sub(r"\?(?:, \?)+", "?", shape)
