"""Write this folder's files: traces that simplify a path, and a test on paths four times as long.

The traces are text alone, as a log or another program might give them.
"""

import json
import posixpath
import re
from pathlib import Path
from random import Random

NAMES = ["bin", "etc", "lib", "src", "tmp", "usr", "var", "docs", "home", "a", "v2", "x.py", ".git"]
LONGEST = 32
"""Characters in a training path."""

# `/.`, a name with the `/..` that cancels it, or a `/..` at the root.
REDUNDANT = re.compile(r"(/\.|/(?!\.\.?/)[^/]+/\.\.|^/\.\.)(?=/)")


def draw_path(rng, length):
    """A path of at least this many characters, which ends in a name."""
    path = "/"
    while len(path) < length - 1:
        path += rng.choices([rng.choice(NAMES), ".", ".."], [5, 1, 3])[0] + "/"
    return path + rng.choice(NAMES)


def simplify(path):
    """Each step removes the first redundant part. The last finds none, and changes nothing."""
    steps = []
    while REDUNDANT.search(path):
        path = REDUNDANT.sub("", path, count=1)
        steps.append(path)
    return [*steps, path]


def write(folder):
    rng, paths = Random(0), {}
    while len(paths) < 3000:
        if len(path := draw_path(rng, rng.randint(2, LONGEST))) <= LONGEST:
            paths[path] = simplify(path)
    traces = (json.dumps({"source": path, "steps": steps}) for path, steps in paths.items())
    (folder / "traces.jsonl").write_text("\n".join(traces) + "\n")
    long = [draw_path(rng, 4 * LONGEST) for _ in range(500)]
    rows = (f"{path}\t{posixpath.normpath(path)}\n" for path in long)
    (folder / "long.tsv").write_text("source\ttarget\n" + "".join(rows))


if __name__ == "__main__":
    write(Path(__file__).parent)
