"""Answer from model.onnx with onnxruntime alone.

python client.py "reverse echo A1 B2"
"""

import json
import re
import sys
import unicodedata
import warnings

import onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
about = session.get_modelmeta().custom_metadata_map
known = {word: id_ for id_, word in enumerate(json.loads(about["vocabulary"]))}
rows, recased = (json.loads(about.get(key, "{}")) for key in ("known_answers", "known_recased"))
sources = len(json.loads(about["source_columns"]))
columns = sources + len(json.loads(about["feature_columns"]))
form = "NFD" if about.get("decomposed") == "true" else "NFC"
GROUP = re.compile(r"([^;|,()]*)\(([^()]+)\)")


def spread(group):
    return ";" + "".join(f"{group[1]}\t{tag};" for tag in re.split("[;|,]", group[2]))


def tags(cell):
    while about.get("nested_tags") == "true" and GROUP.search(cell):
        cell = GROUP.sub(spread, cell)
    plain, grouped = [], set()
    for tag in re.split("[;|]", cell):
        head, *path = (" ".join(name.split()) for name in tag.split("\t"))
        if path and path[-1]:
            inside = "(" + "(".join(path) + ")" * len(path)
            grouped |= {head + inside, head + "(*)", "*" + inside}
        elif head and not path:
            plain.append(head)
    return plain + sorted(grouped)


def answer(text):
    text, ids = unicodedata.normalize("NFC", text), dict(known)
    cells, tokens, features = text.split("\t") if columns > 1 else [text], [], []
    if not "".join(cells[:sources]).strip():
        return None
    if len(cells) != columns:
        raise ValueError(f"expected {columns} columns with tabs between them")
    by_words = about["source_tokens"] == "words"
    for number, cell in enumerate(cells[:sources]):
        own = cell.split() if by_words else list(unicodedata.normalize(form, cell))
        tokens += ["\t"] * (number > 0) + own
    for number, cell in enumerate(cells[sources:], 1):
        features += ["\t" * number + one for one in tags(cell)]
    for read in tokens, [recased.get(token, token) for token in tokens]:
        if (key := (" " * by_words).join(read + features)) in rows:
            return unicodedata.normalize("NFC", rows[key])
    source = [ids.setdefault(token, len(ids)) for token in tokens]
    for tag in features:
        if tag not in known:
            warnings.warn(f"training never had the tag {tag.strip()}", stacklevel=2)
        sign = 1 if tag in known else {"keep": 1, "drop": 0, "negate": -1}[about["unseen_tags"]]
        source += [sign * ids.setdefault(tag, len(ids))] if sign else []
    if not source:
        return None
    found, halted, _ = session.run(None, {"source": source})
    words, gap = list(ids), " " * (about["answer_tokens"] == "words")
    return unicodedata.normalize("NFC", gap.join(words[id_] for id_ in found)) if halted else None


if __name__ == "__main__":
    for line in sys.argv[1:]:
        print(answer(line) or "")
