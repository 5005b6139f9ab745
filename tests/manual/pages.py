"""The examples of a page of the manual, run from top to bottom in the current folder.

python pages.py PAGE [OLD=NEW ...]

Needs only the standard library, so that it runs in a bare install. Each OLD in an example becomes NEW.
"""

import re
import subprocess
import sys
from pathlib import Path

_BLOCK = re.compile(r"(<!-- not run: [^\n]*-->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_SHORTER = {
    r"^(pip install|make) .*": "",
    r"^.*rlkit.data (train|teach) (?!.*--(help|max-minutes)).*": r"\g<0> --max-minutes 0.1",
    r"^(rlkit-data chart study|python examples/)(?!.*--quick).*": r"\g<0> --quick",
    r"(--episodes |episodes=)\d\d+": r"\g<1>16",
}


def examples(page):
    """The language and the code of each block that is meant to run."""
    blocks = _BLOCK.findall(Path(page).read_text())
    return [
        (language, code) for excuse, language, code in blocks if language in ("sh", "python") and not excuse
    ]


def run(page, languages=("sh", "python"), replacements=()):
    """Returns the names that the Python examples define."""
    names = {"__name__": "__example__"}
    for language, code in examples(page):
        if language not in languages:
            continue
        if language == "sh":
            code = re.sub(r"\s+# .*", "", code.replace("\\\n", ""))
        for pattern, shorter in [*_SHORTER.items(), *((re.escape(old), new) for old, new in replacements)]:
            code = re.sub(pattern, shorter, code, flags=re.MULTILINE)
        if language == "sh":
            subprocess.run(["bash", "-exc", code], check=True)
        else:
            exec(compile(code, str(page), "exec"), names)
    return names


if __name__ == "__main__":
    run(sys.argv[1], replacements=[pair.split("=", 1) for pair in sys.argv[2:]])
