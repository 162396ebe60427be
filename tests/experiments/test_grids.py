import pytest

from iterdec.core.errors import InputError
from iterdec.experiments.plan import make_plan

from experiments.samples import BROKEN, GRID, definitions, run, write_grid


def test_schemes_and_shared_settings_go_where_they_apply(tmp_path):
    text = """
        tasks = ["pcfg/random", "cartesian", "pairs.tsv"]
        schemes = ["direct", "row-long"]
        models = ["span", "rnn"]
        seeds = [3, 5]
        [settings]
        dropout = 0.5
        test-data = "official"
    """
    found = definitions(str(write_grid(tmp_path, text)))
    assert len(found) == 4 * 2 * 2
    assert {one.settings.seed for one in found} == {3, 5}
    assert {one.settings.model for one in found if one.settings.dropout} == {"rnn"}
    assert {one.task for one in found if one.scoring.test_data == "official"} == {"pcfg/random"}


@pytest.mark.parametrize(
    ("line", "name", "takers"),
    [
        ("radius = 16", "radius", {"cartesian", "pairs.tsv"}),
        ('tokens = "characters"', "tokens", {"pairs.tsv"}),
        ("augment = false", "augment", {"pairs.tsv"}),
        ('hold-out = "none"', "hold_out", {"pairs.tsv"}),
    ],
)
def test_a_shared_setting_reaches_just_the_tasks_that_use_it(tmp_path, line, name, takers):
    text = f'tasks = ["cartesian", "pairs.tsv"]\n[settings]\n{line}'
    found = definitions(str(write_grid(tmp_path, text)))
    assert {one.task.partition("@")[0] for one in found if name in one.chosen} == takers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks = [", "not valid TOML"),
        ('task = ["cartesian"]', "unknown key 'task'; did you mean 'tasks'"),
        ("seeds = 2", "tasks is missing"),
        ("+seeds = 0", "seeds: the number of seeds must be from 1"),
        ('+[settings]\ntest-limit = "9"', r"\[settings\]: test_limit: should be a valid integer"),
        ('tasks = "cartesian"', "tasks: should be a valid list"),
        ('tasks = ["cartesain"]', "tasks: .* did you mean 'cartesian'"),
        ('tasks = ["gone.tsv"]', "gone.tsv"),
        ('+schemes = ["direct", "row-shrt"]', "schemes: .* did you mean 'row-short'"),
        ('+models = ["transfomer"]', "models: .* did you mean 'transformer'"),
        ('+models = ["gone.py:Net"]', "gone.py:Net: no such file"),
        ('+models = ["broken.py:Brokn"]', "did you mean 'Broken'"),
        ('+models = ["rnn", "rnn"]', "listed twice"),
        ("+seeds = [1, 1]", "seeds: expected"),
        ("+updates = 5", r"move it under \[settings\]"),
        ("+[settings]\nupdats = 5", r"\[settings\]: .* did you mean 'updates'"),
        ("+[settings]\nupdates = 0", "updates: should be greater"),
        ("+[settings]\nseed = 1", "list it under seeds"),
        ("+[settings]\nbeam = 0", "the beam must be"),
        ('+[settings]\ncell = "lstm"', "cell applies to none"),
        ("+[model.big]\nwidth = 8", r"\[model.big\]: model is missing"),
        ('+[model.big]\nmodel = "span"\ncell = "lstm"', "big: cell is a setting of --model rnn"),
        ('+models = ["span"]\n[model.big]\nmodel = "rnn"', r"\[model.big\] is not used"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_trains(tmp_path, started, text, message):
    grid = write_grid(tmp_path, text.replace("+", 'tasks = ["cartesian"]\n'))
    with pytest.raises(InputError, match=message):
        run(grid, "--out", tmp_path / "out")
    assert not started


def test_a_definition_follows_what_files_hold_and_not_where_they_are(tmp_path):
    grid = write_grid(tmp_path / "a")
    cells = make_plan(str(grid)).cells()
    before = {cell.definition for cell in cells}
    assert definitions(str(write_grid(tmp_path / "b"))) == before
    assert not definitions(str(write_grid(tmp_path / "b", GRID.replace("= 4", "= 5")))) & before
    (tmp_path / "a" / "broken.py").write_text(BROKEN + "changed = True\n")
    assert len(definitions(str(grid)) & before) == 2
    (tmp_path / "a" / "pairs.tsv").write_text("x\ty\n")
    assert not definitions(str(grid)) & before
    with pytest.raises(InputError, match="has changed"):
        cells[0].check_unchanged()


def test_every_task_offers_discovered_steps(tmp_path):
    text = 'tasks = ["cartesian", "pairs.tsv"]\nschemes = ["discovered"]'
    found = definitions(str(write_grid(tmp_path, text)))
    assert [one.settings.scheme for one in found] == ["discovered"] * 2
