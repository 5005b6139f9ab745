"""Every name, argument and flag of a release keeps working, and docs/api.md tells of today's."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest

from scripts import api, surface
from tests.running import python

RELEASES = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("frozen/*.json")}


@pytest.fixture(scope="module")
def flags():
    return dict(surface.flags())


def lost_flags(released, flags):
    return [
        f"{command} {flag}"
        for command, old in released.items()
        for flag in ["--help", *old]
        if flag not in flags.get(command, ())
    ]


def takes_every_call(new, outline):
    """Whether `new` binds the shortest call and the longest, by position and by keyword, as `outline` did."""
    old = inspect.signature(eval(f"lambda {outline[1:-1]}: None")).parameters.values()
    named = [one for one in old if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    positional = [one.name for one in named if one.kind == one.POSITIONAL_OR_KEYWORD]
    signature = inspect.Signature(surface.parameters(new))
    try:
        signature.bind(**{one.name: 0 for one in named if one.default is one.empty})
        signature.bind(**{one.name: 0 for one in named})
        in_order = list(signature.bind_partial(*positional).arguments) == positional
    except TypeError:
        return False
    starred = {one.kind for one in old if one not in named}
    return in_order and starred <= {one.kind for one in signature.parameters.values()}


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        (lambda a, b=0, c=0, *, d=0, **rest: 0, True),
        (lambda a, c=0, b=0, **rest: 0, False),
        (lambda a, b, **rest: 0, False),
        (lambda a, *, b=0, **rest: 0, False),
        (lambda a, b=0, *, d, **rest: 0, False),
        (lambda a, b=0: 0, False),
    ],
)
def test_a_signature_may_only_grow(new, fits):
    assert takes_every_call(new, "(a, b=..., **rest)") == fits


@pytest.mark.parametrize("version", RELEASES)
def test_a_release_keeps_working(version, flags):
    release = RELEASES[version]
    found = {name: resolve_name(name) for name in release["names"]}
    called = {name: outline for name, outline in release["names"].items() if outline}
    assert {name: old for name, old in called.items() if not takes_every_call(found[name], old)} == {}
    assert lost_flags({command: old.split() for command, old in release["flags"].items()}, flags) == []


def test_records_that_were_made_elsewhere_agree(shared, flags):
    for path in shared.glob("released/*.json"):
        release = json.loads(path.read_text())
        for name, old in release["names"].items():
            new = {one.name for one in surface.parameters(resolve_name(name)) or ()}
            assert set(old) - {"self", "cls"} <= new, name
        assert lost_flags(release["flags"], flags) == []


def test_the_api_page_is_current():
    assert api.PAGE.read_text() == api.page(), "docs/api.md is stale. Run `make api`."


def test_the_version_and_the_errors_come_without_numpy():
    program = "from rlkit_data import __version__, DamageError, FormatError; import sys"
    installed = "import importlib.metadata as m; print(__version__ == m.version('rlkit-data'))"
    assert python("-c", f"{program}; {installed}; print('numpy' in sys.modules)").split() == ["True", "False"]
