import pytest

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings

NOTATION = Settings(feature_column="tags").notation


def tags(cell):
    return [tag.lstrip() for tag in NOTATION.read_source(f"word\t{cell}")[1:]]


@pytest.mark.parametrize(
    "cell", ["V;PST;1;SG", "PronType=Int,Rel|Case=Nom", "$(;V;V", ");(", "A()"]
)
def test_tags_with_no_group_are_split_at_every_mark_in_their_order(cell):
    assert tags(cell) == cell.replace("|", ";").split(";")


@pytest.mark.parametrize(
    "cell", ["N;ABL(SG;PSS(1,SG))", "V;PRS;ACC(3,PL);NOM(1,SG)", "V;ACC(1,SG);NOM(3,PL)", "N;$("]
)
def test_tags_spell_back_to_their_text(cell):
    assert NOTATION.spell_source(NOTATION.read_source(f"word\t{cell}")) == f"word\t{cell}"


def test_cases_share_what_their_brackets_share():
    shared = set(tags("N;ABL(PL;PSS(1))")) & set(tags("N;DAT(SG;PSS(1))"))
    assert shared == {"N", "*(PSS(1))"}


def test_endless_brackets_are_refused():
    with pytest.raises(InputError, match="1,000 characters"):
        tags("A(" * 400 + "B" + ")" * 400)
