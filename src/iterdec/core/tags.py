"""A cell of tags as tokens, and back. Brackets group tags, as in `N;ABL(SG;PSS(1,SG))`.

A tag in brackets is written out with all that it lies in, as `ABL(PSS(1))`. Its halves, `ABL(*)`
and `*(PSS(1))`, are tokens too, so that a model learns each from all the tags that share it.
"""

import re
from collections.abc import Iterable

from iterdec.core.errors import InputError
from iterdec.core.steps import MAX_TOKENS, TAB, composed

GROUP = re.compile(r"([^;|,()]*)\(([^()]+)\)")
"""An innermost one. Brackets that do not pair up, as in the tag `$(`, are ordinary characters."""
LONGEST_NESTED = 1000


def split_tags(cell: str, nested: bool) -> list[str]:
    """Those in brackets come last and sorted, since their order means nothing."""
    if nested and "(" in cell and len(cell) > LONGEST_NESTED:
        raise InputError(f"over {LONGEST_NESTED:,} characters of tags with brackets; shorten them")
    while nested and GROUP.search(cell):
        cell = GROUP.sub(_spread, cell)
    plain, grouped = [], set()
    for tag in re.split("[;|]", cell, maxsplit=MAX_TOKENS):
        head, *path = (composed(" ".join(name.split())) for name in tag.split(TAB))
        if path and path[-1]:
            inside = "(" + "(".join(path) + ")" * len(path)
            grouped |= {head + inside, f"{head}(*)", f"*{inside}"}
        elif head and not path:
            plain.append(head)
    return plain + sorted(grouped)


def is_half(tag: str) -> bool:
    return tag.startswith("*(") or tag.endswith("(*)")


def regrouped(tags: Iterable[str]) -> list[str]:
    """The tags that `split_tags` gave, as a person writes them."""
    parts = ((tag, re.fullmatch(r"([^()]*)\((.+)\)", tag)) for tag in tags if not is_half(tag))
    plain, groups = [], dict[str, list[str]]()
    for tag, found in parts:
        if found:
            groups.setdefault(found[1], []).append(found[2])
        else:
            plain.append(tag)
    for head, inside in groups.items():
        gap = ";" if "(" in "".join(inside) else ","
        plain.append(f"{head}({gap.join(regrouped(inside))})")
    return plain


def _spread(group: re.Match[str]) -> str:
    """`PSS(1,SG)` as two tags, with a tab for the bracket, since no cell can hold one."""
    return ";" + "".join(f"{group[1]}{TAB}{tag};" for tag in re.split("[;|,]", group[2]))
