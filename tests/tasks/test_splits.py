import pytest

import iterdec
from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.tasks import TASKS, find_task
from iterdec.tasks.splits import make_splits


def sources(*groups):
    return {example.source for group in groups for example in group}


def table(path, words):
    path.write_text("source\ttarget\n" + "".join(f"{word}\t{word}\n" for word in words))
    return path


def split(task, **changes):
    settings = Settings().changed(changes)
    return make_splits(find_task(task, settings), settings)


def test_generated_sets_share_no_source_even_where_sources_are_few():
    splits = split("cartesian", examples=5000)
    assert len(splits.train) == 5000
    assert sources(splits.train).isdisjoint(sources(splits.valid, *splits.tests.values()))
    assert sources(splits.valid).isdisjoint(sources(*splits.tests.values()))


def test_seeds_share_their_tests_and_nothing_else():
    one, two, again = (split("pcfg/random", examples=500, seed=seed) for seed in (1, 2, 1))
    assert one == again
    assert one.tests == two.tests
    assert sources(one.train, one.valid).isdisjoint(sources(two.train, two.valid))


def test_held_out_parts_of_a_file_share_no_source_and_duplicates_stay(tmp_path):
    words = [f"w{number}" for number in range(100)] * 2 + ["jump"] * 50
    for seed in range(12):
        splits = split(table(tmp_path / "data.tsv", words), seed=seed)
        parts = [sources(part) for part in (splits.train, splits.valid, splits.tests["test"])]
        assert list(map(len, parts)) == [82, 9, 10]
        assert len(set().union(*parts)) == 101
        assert len(splits.train) == 81 * 2 + 50


def test_a_users_file_is_used_whole_whatever_its_other_files_share(tmp_path):
    splits = split(
        table(tmp_path / "train.tsv", "abcdef"),
        valid=str(table(tmp_path / "valid.tsv", "ax")),
        test=str(table(tmp_path / "test.tsv", "by")),
    )
    assert [one.source[0] for one in splits.train] == list("abcdef")
    assert (len(splits.valid), len(splits.tests["test"]), splits.shared) == (1, 2, 2)
    assert splits.held_out_sources() == {("x",), ("y",)}


def test_a_task_in_python_never_trains_on_the_sources_of_a_given_file(tmp_path):
    splits = split(
        iterdec.make_task(list("abcdef"), lambda row: [*row, iterdec.END]),
        valid=str(table(tmp_path / "valid.tsv", "ax")),
        test=str(table(tmp_path / "test.tsv", "by")),
    )
    assert [one.source[0] for one in splits.train] == list("cdef")
    assert (len(splits.valid), len(splits.tests["test"]), splits.dropped) == (2, 2, 2)


def test_too_few_sources_are_refused(tmp_path):
    with pytest.raises(InputError, match="no example is left"):
        split(table(tmp_path / "data.tsv", "ab"))
    task = iterdec.make_task(lambda rng: rng.choice("abc"), lambda row: [*row, iterdec.END])
    with pytest.raises(InputError, match="too few different sources"):
        split(task)


def test_a_missing_official_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"productivity.train\.src: no such file"):
        make_splits(TASKS["pcfg/productivity"], Settings(data=str(tmp_path)))


@pytest.mark.parametrize(("valid", "left"), [("wx", "w"), ("xy", "abc")])
def test_validation_leaves_out_the_test_sources(tmp_path, valid, left):
    files = {"valid": valid, "test": "xy"}
    paths = {name: str(table(tmp_path / f"{name}.tsv", files[name])) for name in files}
    [example] = split(table(tmp_path / "train.tsv", "abc"), **paths).valid
    assert example.source[0] in left


def test_the_held_out_test_set_avoids_the_sources_of_a_validation_file(tmp_path):
    data = table(tmp_path / "data.tsv", [f"w{number}" for number in range(100)])
    usual = split(data).tests
    apart = split(data, valid=str(table(tmp_path / "valid.tsv", ["other"])))
    assert apart.tests == usual
    words = [one.source[0] for one in usual["test"][:3]]
    splits = split(data, valid=str(table(tmp_path / "valid.tsv", words)))
    assert len(splits.tests["test"]) == 10
    assert sources(splits.tests["test"]).isdisjoint((word,) for word in words)
    assert sources(splits.valid).isdisjoint(sources(splits.train, splits.tests["test"]))


def test_drawn_test_sources_avoid_a_validation_file_too(tmp_path):
    task = iterdec.make_task(lambda rng: str(rng.randrange(500)), lambda row: [*row, iterdec.END])
    tested = split(task, examples=5).tests["test"][0].source
    splits = split(task, examples=5, valid=str(table(tmp_path / "valid.tsv", tested)))
    assert tested not in sources(splits.tests["test"])


@pytest.mark.parametrize(
    ("lengths", "tested"),
    [(range(1, 101), 10), ([1] * 50 + [2] * 50, 50), ([1] * 60 + [2] * 38 + [9] * 2, 2)],
)
def test_the_longest_sources_are_held_out_with_no_length_on_both_sides(tmp_path, lengths, tested):
    words = [f"w{number}{' a' * (length - 1)}" for number, length in enumerate(lengths)]
    splits = split(table(tmp_path / "data.tsv", words * 2), hold_out="longest")
    assert len(splits.tests["test"]) == tested
    trained, held = sources(splits.train, splits.valid), sources(splits.tests["test"])
    assert max(map(len, trained)) < min(map(len, held))
    assert len(trained | held) == 100


def test_holding_out_the_longest_is_refused_where_it_means_nothing(tmp_path):
    data = table(tmp_path / "data.tsv", "abcdef")
    for task, changes, message in [
        (data, {}, "all sources have one length"),
        (data, {"test": str(data)}, "no test set of its own"),
        ("cartesian", {}, "needs a file"),
    ]:
        with pytest.raises(InputError, match=message):
            split(task, hold_out="longest", **changes)
