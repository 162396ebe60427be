import math
from random import Random

import pytest

from iterdec.core.trace import Trace, TraceStep
from iterdec.loop.familiarity import learn_familiarity
from iterdec.loop.reliability import Scaling, fit_scaling


def trace(*chances, status="halted"):
    return Trace((), tuple(TraceStep((), (), math.log(one)) for one in chances), (), status)


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def test_calibration_finds_the_law_that_the_answers_follow():
    rng = Random(0)
    odds = [rng.uniform(-3, 12) for _ in range(4000)]
    rights = [rng.random() < sigmoid(0.4 * one - 1) for one in odds]
    found = fit_scaling([trace(sigmoid(one)) for one in odds], rights)
    assert (found.slope, found.offset) == pytest.approx((0.4, -1), abs=0.1)


def test_reliability_does_not_fall_with_steps_that_validation_found_harmless():
    found = fit_scaling([trace(0.5, 0.6, 1.0)] * 200, [True] * 200)
    assert trace(*[0.5] * 40).confidence < 1e-9
    assert found.reliability(trace(*[0.5] * 40)) > 0.95
    assert found.reliability(trace(0.5, 0.001)) < 0.5
    assert found.reliability(trace(1.0, status="cycle")) == 0


def test_with_no_answers_to_learn_from_it_is_the_least_sure_steps_probability():
    found = fit_scaling([trace(0.5, status="truncated")], [False])
    assert (found.slope, found.offset) == pytest.approx((1, 0))
    assert Scaling().reliability(trace(0.9, 0.7)) == pytest.approx(0.7)


def dates(rng, forms, count):
    parts = (
        (rng.randint(1950, 2030), rng.randint(1, 12), rng.randint(1, 28)) for _ in range(count)
    )
    return [tuple(rng.choice(forms).format(*one)) for one in parts]


@pytest.mark.parametrize(
    "form", ["{0}-{1:02}-{2:02}", "{0}/{1:02}/{2:02}", "{2}.{1}.{0} BC", "N/A"]
)
def test_a_format_that_training_lacks_is_unfamiliar_and_its_own_are_not(form):
    rng, forms = Random(0), ["{2:02}.{1:02}.{0}", "{1}/{2}/{0}", "{2}-May-{0}", "{0}{1:02}{2:02}"]
    familiarity = learn_familiarity(dates(rng, forms, 300), "characters")
    assert sum(map(familiarity.is_unfamiliar, dates(rng, forms, 200))) <= 6
    assert all(map(familiarity.is_unfamiliar, dates(rng, [form], 50)))


@pytest.mark.parametrize("unit", ["words", "characters"])
def test_length_alone_never_makes_a_source_unfamiliar(unit):
    rng = Random(0)

    def sum_of(most):
        a, b = (rng.choices("0123456789", k=rng.randint(most // 5, most)) for _ in "ab")
        return (*a, "+", *b)

    familiarity = learn_familiarity([sum_of(5) for _ in range(2000)], unit)
    assert not any(familiarity.is_unfamiliar(sum_of(500)) for _ in range(20))
    assert familiarity.is_unfamiliar(tuple("12-34"))
