import re

import pytest

from iterdec.core.errors import InputError
from iterdec.training.dataset import prepare
from iterdec.training.outliers import warn_of_outliers
from iterdec.training.plan import resolve


def prepared(tmp_path, lengths, **choices):
    rows = (f"{number}{' a' * (length - 1)}\tb\n" for number, length in enumerate(lengths))
    (path := tmp_path / "pairs.tsv").write_text("source\ttarget\n" + "".join(rows))
    (test := tmp_path / "test.tsv").write_text(f"source\ttarget\n{'c ' * 2000}\tb\n")
    task, settings = resolve(path, "fast", {"test": str(test), **choices})
    splits = prepare(task, settings).splits
    return splits, list(warn_of_outliers(splits, settings))


@pytest.mark.parametrize("length", [300, 1000])
def test_a_row_that_slows_training_is_named_with_a_flag_that_leaves_it_out(tmp_path, length):
    lengths = [6] * 50 + [length] + [4] * 150
    splits, [warning] = prepared(tmp_path, lengths)
    assert "line 52 " in warning
    most = int(re.search(r"--skip-longer (\d+)", warning)[1])
    shorter, warnings = prepared(tmp_path, lengths, skip_longer=most)
    assert (warnings, shorter.skipped, shorter.tests) == ([], 1, splits.tests)
    assert max(one.length for one in shorter.train + shorter.valid) == 6


@pytest.mark.parametrize("lengths", [range(1, 200), [1000] * 30, [5] * 2000 + [60]])
def test_lengths_that_cost_what_they_should_get_no_warning(tmp_path, lengths):
    assert prepared(tmp_path, lengths)[1] == []


def test_leaving_everything_out_is_refused(tmp_path):
    with pytest.raises(InputError, match="--skip-longer 2 leaves nothing"):
        prepared(tmp_path, [6] * 30, skip_longer=2)
