from itertools import product
from pathlib import Path

import pytest

from iterdec.experiments import engine


@pytest.fixture
def official(tmp_path):
    """Tiny files in the layout of the official ones."""
    query = "SELECT count ( * ) WHERE {{ ?x0 a film . ?x0 made M{} }}"
    lines = {
        "pcfg/productivity/test.src": ["echo A1", "reverse echo A1 B2", "copy copy C3"],
        "pcfg/productivity/test.tgt": ["A1 A1", "B2 B2 A1", "C3"],
    }
    commands = [
        f"IN: {one} and {other} OUT: I_{one.upper()} I_{other.upper()}"
        for one, other in product(("walk", "run", "look", "jump"), repeat=2)
    ]
    for part, numbers in ("train", range(12)), ("test", range(12, 15)):
        lines[f"cfq/mcd1/{part}_encode.txt"] = [f"Who made M{n}" for n in numbers]
        lines[f"cfq/mcd1/{part}_decode.txt"] = [query.format(n) for n in numbers]
        name = f"scan/length_split/tasks_{part}_length.txt"
        lines[name] = [commands[n] for n in numbers]
    for name, content in lines.items():
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(content) + "\n")
    return tmp_path / "data"


@pytest.fixture
def started(monkeypatch):
    """The jobs that would have been run."""
    jobs = []
    monkeypatch.setattr(engine, "run_jobs", lambda given, *_: jobs.extend(given))
    return jobs


@pytest.fixture
def clone(monkeypatch):
    """Work from the top of the repository, where the examples and the results are."""
    monkeypatch.chdir(Path(__file__).parents[2])
