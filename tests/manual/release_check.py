"""Install a built wheel and the git URL into empty environments, and run the manual in them.

python -m tests.manual.release_check [--source wheel|git] [--page NAME ...]

There is an environment for no extras and one for each. The README runs in all of them. Any other page runs
until an example asks for an extra, and starts again where that is installed. The hub, S3 and Dask examples
talk to servers on loopback.
"""

import argparse
import contextlib
import logging
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.hub import stand_in
from tests.manual import inputs, pages
from tests.running import ROOT

EXTRAS = (
    "",
    "train",
    "d3rlpy",
    "teachers",
    "tensorboard",
    "onnx",
    "showdown",
    "video",
    "imagecodecs",
    "hub",
    "cluster",
    "all",
)
README = ROOT / "README.md"
_ADVICE = re.compile(r"pip install 'rlkit-data\[(\w+)\]'|No module named|torchrun: command not found")


@dataclass(frozen=True)
class Install:
    folder: Path
    variables: dict

    def run(self, *command, cwd):
        path = {"PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=cwd, env=os.environ | self.variables | path, **output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", choices=("wheel", "git"), help="only one of the two")
    parser.add_argument("--page", nargs="+", metavar="NAME", help="only these pages, such as loading.md")
    options = parser.parse_args()
    chosen = [
        page for page in inputs.PAGES if pages.examples(page) and page.name in (options.page or page.name)
    ]
    with tempfile.TemporaryDirectory(prefix="rlkit-release-") as scratch:
        wheels = Path(scratch, "wheels")
        sources = {"wheel": download(wheels).as_uri(), "git": f"git+{ROOT.as_uri()}"}
        failures = [
            failure
            for name, source in sources.items()
            if options.source in (None, name)
            for failure in check(source, wheels, Path(scratch, name), chosen)
        ]
    sys.exit(f"Failed: {', '.join(failures)}" if failures else 0)


def download(wheels):
    """Our wheel, and once for all installs, what it needs. Without d3rlpy's pin, Gymnasium is the newest."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", wheels]
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    for wanted in ([f"{ROOT}[all]"], [f"{ROOT}[teachers]", "pytest", "hypothesis", *build]):
        subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", *wanted], check=True)
    return next(wheels.glob("rlkit_data-*.whl"))


def install(requirements, wheels, folder):
    """With uv, which links the files that the environments share rather than unpacking them again."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--cache-dir", wheels.with_name("uv")]
    if not folder.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    where = ["--python", folder, "--no-index", "--find-links", wheels]
    subprocess.run([*uv, "pip", "install", *where, *requirements], check=True)


def check(source, wheels, scratch, chosen):
    """Yields what fails."""
    waiting = dict.fromkeys(chosen, "")  # The extra that each page has asked for, if any.
    with servers(scratch) as (variables, replacements):
        for extra in EXTRAS:
            here = Install(scratch / f"venv-{extra}", variables)
            install([f"rlkit-data{f'[{extra}]' * bool(extra)} @ {source}"], wheels, here.folder)
            due = [page for page, asked in waiting.items() if asked in ("", extra) or extra == "all"]
            for page in dict.fromkeys([README, *due] if README in chosen else due):
                folder, label = scratch / f"{extra}-{page.stem}", f"{scratch.name} [{extra}] {page.name}"
                inputs.prepare(page, folder)
                # An earlier try may have published before it asked for an extra.
                unused = [f"owner/name=owner/name{extra}", f"s3://bucket/=s3://bucket/{folder.name}/"]
                done = here.run("python", "-P", pages.__file__, page, *replacements, *unused, cwd=folder)
                advice = _ADVICE.search(done.stdout[-1500:]) if done.returncode else None
                if advice and extra != "all" and advice[1] != extra:
                    waiting[page] = advice[1] or ""
                    print(f"{label}: needs {advice[1] or 'another extra'}", flush=True)
                else:
                    waiting.pop(page, None)
                    yield from judged(label, done)
            if extra == "train" and README in chosen:
                install(["pytest", "hypothesis"], wheels, here.folder)
                tests = ["pytest", "-q", "-o", "pythonpath=", ROOT / "tests/recording/test_recorder.py"]
                yield from judged(
                    f"{scratch.name}: recording with the newest Gymnasium", here.run(*tests, cwd=scratch)
                )


def judged(label, done):
    print(f"{label}: {f'FAILED{os.linesep}{done.stdout[-3000:]}' if done.returncode else 'ok'}", flush=True)
    return [label] if done.returncode else []


@contextlib.contextmanager
def servers(scratch):
    """The environment variables and the replacements of addresses that lead examples to our own servers."""
    import boto3
    from distributed import LocalCluster
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    aws = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    aws |= {"ENDPOINT_URL": "http://{}:{}".format(*s3.get_host_and_port()), "EC2_METADATA_DISABLED": "true"}
    os.environ.update({f"AWS_{name}": value for name, value in aws.items()})  # Dask's workers need them too.
    boto3.Session().client("s3").create_bucket(Bucket="bucket")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": scratch / "dask"}
    with contextlib.closing(stand_in.Hub()) as hub, LocalCluster(n_workers=1, **loopback) as cluster:
        variables = hub.variables(scratch / "hf") | {"RLKIT_DATA_CACHE": str(scratch / "cache")}
        prelude = f"import datasets=import datasets; {stand_in.NO_OTHER_HOSTS}"
        yield variables, [f"tcp://scheduler:8786={cluster.scheduler_address}", prelude]
    s3.stop()


if __name__ == "__main__":
    main()
