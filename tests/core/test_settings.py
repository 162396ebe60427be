import pytest

import iterdec
from iterdec.core.errors import InputError
from iterdec.core.settings import POSITION_NAMES
from iterdec.files.config import read_config
from iterdec.models.transformer.positions import POSITIONS
from iterdec.training.plan import resolve


def test_flags_override_the_file_which_overrides_the_defaults(tmp_path, tiny):
    config = tmp_path / "settings.toml"
    config.write_bytes(b"\xef\xbb\xbfseconds = 99\r\nwidth = 8\r\nlearning-rate = 1e-4\r\n")
    settings = iterdec.train("cartesian", tmp_path / "run", config=config, **tiny).settings
    assert (settings.width, settings.learning_rate, settings.warmup) == (16, 1e-4, 50)
    assert (settings.updates, settings.seconds, settings.scheme) == (4, None, "token-short")


@pytest.mark.parametrize(
    ("task", "scheme", "updates"),
    [
        ("pcfg/productivity", "rightmost", 27_049),
        ("pcfg/productivity", "direct", 27_049),
        ("cartesian", "row-short", 4_688),
        ("cartesian", "direct", 14_077),
    ],
)
def test_the_paper_preset(task, scheme, updates):
    _, settings = resolve(task, "paper", {"scheme": scheme})
    assert (settings.model, settings.layers, settings.feed_forward) == ("transformer", 6, 256)
    assert (settings.updates, settings.batch_steps, settings.batch_tokens) == (updates, 256, None)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"learning_rat": 1}, "did you mean 'learning_rate'"),
        ({"scheme": "token-shrt"}, "did you mean 'token-short'"),
        ({"model": "transfomer"}, "did you mean 'transformer'"),
        ({"updates": 0}, "updates: should be greater than or equal to 1, not 0"),
        ({"updates": True}, "updates: should be a valid integer"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"updates": 5, "seconds": 5}, "one of seconds and updates"),
        ({"width": 30}, "multiple of heads"),
        ({"cell": "lstm"}, "a setting of --model rnn, not of span"),
        ({"tokens": "characters"}, "a setting for data files"),
    ],
)
def test_bad_settings_are_refused_by_name(choices, message):
    with pytest.raises(InputError, match=message):
        resolve("cartesian", "fast", choices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = ", "not valid TOML"),
        ("sed = 1", "did you mean 'seed'"),
        ("[a]", "top level"),
        ('seed = "1"', "seed: should be a valid integer"),
        ('preset = "paper"', "--preset"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, text, message):
    (path := tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.toml: .*{message}"):
        read_config(path)


def test_settings_know_every_position_encoding():
    assert set(POSITION_NAMES) == set(POSITIONS)
