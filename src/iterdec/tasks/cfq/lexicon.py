"""What the words of MCD1's training questions mean. It makes gold steps; prediction never asks."""

from collections.abc import Sequence

from iterdec.core.steps import Tokens

Relation = tuple[str, str]
"""The predicate from whoever does it, and the predicate back."""

_ACTS = "film.actor.film/ns:film.performance.film", "film.film.starring/ns:film.performance.actor"
_PLAYS = "film.actor.film/ns:film.performance.character", ""
_DIRECTS = "film.director.film", "film.film.directed_by"
_EDITS = "film.editor.film", "film.film.edited_by"
_WRITES = "film.writer.film", "film.film.written_by"
_PRODUCES = (
    "film.producer.film|ns:film.production_company.films",
    "film.film.produced_by|ns:film.film.production_companies",
)
_OVERSEES = "film.producer.films_executive_produced", "film.film.executive_produced_by"
_DISTRIBUTES = (
    "film.film_distributor.films_distributed/ns:film.film_film_distributor_relationship.film",
    "film.film.distributors/ns:film.film_film_distributor_relationship.distributor",
)
_FOUNDS = (
    "organization.organization_founder.organizations_founded",
    "organization.organization.founders",
)
_ACQUIRES = (
    "organization.organization.companies_acquired/ns:business.acquisition.company_acquired",
    "organization.organization.acquired_by/ns:business.acquisition.acquiring_company",
)
_EMPLOYS = (
    "business.employer.employees/ns:business.employment_tenure.person",
    "people.person.employment_history/ns:business.employment_tenure.company",
)
_INFLUENCES = "influence.influence_node.influenced", "influence.influence_node.influenced_by"
_PRECEDES = "film.film.sequel", "film.film.prequel"
_RAISES = (
    "people.person.children|ns:fictional_universe.fictional_character.children"
    "|ns:organization.organization.child/ns:organization.organization_relationship.child",
    "people.person.parents|ns:fictional_universe.fictional_character.parents"
    "|ns:organization.organization.parent/ns:organization.organization_relationship.parent",
)
_SPOUSE = (
    "people.person.spouse_s/ns:people.marriage.spouse"
    "|ns:fictional_universe.fictional_character.married_to"
    "/ns:fictional_universe.marriage_of_fictional_characters.spouses"
)
_SIBLING = (
    "people.person.sibling_s/ns:people.sibling_relationship.sibling"
    "|ns:fictional_universe.fictional_character.siblings"
    "/ns:fictional_universe.sibling_relationship_of_fictional_characters.siblings"
)
_GENDER, _NATIONALITY = "people.person.gender", "people.person.nationality"

MUTUAL = (_SPOUSE, _SIBLING)
"""These come with a filter, since nobody is their own."""

VERBS: dict[str, Relation] = {
    form: relation
    for forms, relation in {
        ("acquire", "acquired"): _ACQUIRES,
        ("direct", "directed"): _DIRECTS,
        ("distribute", "distributed"): _DISTRIBUTES,
        ("edit", "edited"): _EDITS,
        ("employ", "employed"): _EMPLOYS,
        ("executive produce", "executive produced"): _OVERSEES,
        ("found", "founded"): _FOUNDS,
        ("influence", "influenced"): _INFLUENCES,
        ("marry", "married"): (_SPOUSE, _SPOUSE),
        ("play", "played"): _PLAYS,
        ("produce", "produced"): _PRODUCES,
        ("star", "starred"): _ACTS[::-1],
        ("write", "wrote", "written"): _WRITES,
    }.items()
    for form in forms
}
ROLES: dict[str, Relation] = {
    "actor": _PLAYS,
    "art director": (
        "film.film_art_director.films_art_directed",
        "film.film.film_art_direction_by",
    ),
    "child": _RAISES[::-1],
    "cinematographer": ("film.cinematographer.film", "film.film.cinematography"),
    "costume designer": (
        "film.film_costumer_designer.costume_design_for_film",
        "film.film.costume_design_by",
    ),
    "country of nationality": (f"^ns:{_NATIONALITY}", _NATIONALITY),
    "director": _DIRECTS,
    "distributor": _DISTRIBUTES,
    "editor": _EDITS,
    "employee": _EMPLOYS[::-1],
    "employer": _EMPLOYS,
    "executive producer": _OVERSEES,
    "founder": _FOUNDS,
    "gender": (f"^ns:{_GENDER}", _GENDER),
    "parent": _RAISES,
    "prequel": _PRECEDES,
    "producer": _PRODUCES,
    "sequel": _PRECEDES[::-1],
    "sibling": (_SIBLING, _SIBLING),
    "spouse": (_SPOUSE, _SPOUSE),
    "star": _ACTS,
    "writer": _WRITES,
}
TYPES = {
    "actor": "film.actor",
    "art director": "film.film_art_director",
    "character": "fictional_universe.fictional_character",
    "cinematographer": "film.cinematographer",
    "company": "business.employer",
    "costume designer": "film.film_costumer_designer",
    "film": "film.film",
    "film director": "film.director",
    "film distributor": "film.film_distributor",
    "film editor": "film.editor",
    "film producer": "film.producer",
    "person": "people.person",
    "production company": "film.production_company",
    "screenwriter": "film.writer",
}
ADJECTIVES = {
    "female": (_GENDER, "m_02zsn"),
    "male": (_GENDER, "m_05zppz"),
    "American": (_NATIONALITY, "m_09c7w0"),
    "British": (_NATIONALITY, "m_07ssc"),
    "Canadian": (_NATIONALITY, "m_0d060g"),
    "Chinese": (_NATIONALITY, "m_0d05w3"),
    "Dutch": (_NATIONALITY, "m_059j2"),
    "French": (_NATIONALITY, "m_0f8l9c"),
    "German": (_NATIONALITY, "m_0345h"),
    "Italian": (_NATIONALITY, "m_03rjj"),
    "Japanese": (_NATIONALITY, "m_03_3d"),
    "Mexican": (_NATIONALITY, "m_0b90_r"),
    "Spanish": (_NATIONALITY, "m_06mkj"),
    "Swedish": (_NATIONALITY, "m_0d0vqn"),
}

_PHRASES = {*VERBS, *ROLES, *TYPES}
_OPENERS = {phrase.split()[0] for phrase in _PHRASES if " " in phrase}


def phrase_at(words: Sequence[str], start: int) -> tuple[str, int]:
    """The longest entry that starts here, or else the one word; and where it ends."""
    if words[start] in _OPENERS:
        for end in start + 3, start + 2:
            if end <= len(words) and (phrase := " ".join(words[start:end])) in _PHRASES:
                return phrase, end
    return words[start], start + 1


def first_mentions(question: Tokens) -> dict[str, int]:
    """For each predicate, type and constant, the first position whose word can mean it."""
    mentions = {TYPES["person"]: 0} if question[:1] == ("Who",) else {}
    at = 0
    while at < len(question):
        phrase, end = phrase_at(question, at)
        meanings = [*VERBS.get(phrase, ()), *ROLES.get(phrase, ()), *ADJECTIVES.get(phrase, ())]
        for meaning in *meanings, TYPES.get(phrase, phrase):
            mentions.setdefault(meaning, at)
        at = end
    return mentions
