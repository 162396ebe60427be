"""Finding steps from pairs alone.

1. Tell values from operators. Values are the words that answers have, the words that always bring
   one of those with them, or a class of words with the same neighbours. Blanking them gives a
   source's shape, such as `_ - _ * _`. If no shape holds another, there are no steps.
2. Add rules, from short pairs to long ones. A shape at which sources get stuck becomes a rule.
3. Learn what each rule computes: a template, a table or a fold. Pairs vote, so a few wrong answers
   are outvoted. A small network fills a table that is too large for the pairs.
4. Give each rule a level of precedence. `_ - _` waits before `*`, whose level is higher.
5. Write the traces, one rule a step, from the left or from the right. Values that would run
   together are put between `⟦` and `⟧`. Do the same for sources that are made up from the rules.

Steps 2 to 4 choose by the bits of the rules and of the answers given the rules, in `objective.py`.
"""

from iterdec.discovery.description import describe
from iterdec.discovery.guessing import Learn
from iterdec.discovery.method import Discovery, Kind, discover

__all__ = ["Discovery", "Kind", "Learn", "describe", "discover"]
