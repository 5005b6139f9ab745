"""Write docs/api.md from the code: `make api`."""

import ast
import inspect
import itertools
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from scripts.surface import PUBLIC, exports, members, parameters

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
_HEAD = """\
# The Python API

These names are public: a later release keeps their import paths and their arguments, as it keeps the
command's flags. **Everything else is private,** and may move or change. `help(NAME)` gives the types and
the whole description.

`make api` writes this page from the code.
"""


def page() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    yield _HEAD.rstrip()
    homes: dict[int, str] = {}
    for module in PUBLIC:
        yield f"\n## `{module}`\n\n{_first_sentence(import_module(module).__doc__)}\n"
        for name, value in exports(module).items():
            if not (inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value))):
                yield _entry(name, value.__doc__ if inspect.ismodule(value) else _constant_doc(module, name))
            elif id(value) in homes:
                yield f"- `{name}`: The same as `{homes[id(value)]}`."
            else:
                homes[id(value)] = f"{module}.{name}"
                yield _entry(name + _signature(value), _doc(value))
                for key, member in members(value).items():
                    yield "  " + _entry(f".{key}{_signature(member)}", _doc(member))


def _entry(call: str, doc: str | None) -> str:
    return f"- `{call}`: {_first_sentence(doc)}".removesuffix(": ")


def _signature(value: Any) -> str:
    found = parameters(value)
    text = "" if found is None else str(inspect.Signature(found))
    return re.sub(r"<(?:class '|function )([\w.]+)[^>]*>", r"\1", text).replace("<factory>", "...")


def _doc(value: Any) -> str | None:
    """Not the signature that a dataclass has in place of a docstring."""
    doc = value.__doc__
    return None if inspect.isclass(value) and doc and doc.startswith(f"{value.__name__}(") else doc


def _constant_doc(module: str, name: str) -> str | None:
    """The text below its assignment, in the module or in one that is part of it."""
    for source in [sys.modules[key] for key in sorted(sys.modules) if key.startswith(module)]:
        body = ast.parse(inspect.getsource(source)).body if name in vars(source) else []
        for statement, following in itertools.pairwise(body):
            match following:
                case ast.Expr(ast.Constant(str(doc))) if re.match(rf"{name}\b", ast.unparse(statement)):
                    return doc
    return None


def _first_sentence(doc: str | None) -> str:
    paragraph = " ".join(re.split(r"\n\n|Attributes:", doc or "")[0].split())
    return re.split(r"(?<=[^.]\.) (?=[A-Z`])", paragraph)[0]


if __name__ == "__main__":
    PAGE.write_text(page())
