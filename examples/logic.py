"""Write pairs of a logical formula and its value, from which iterdec can find the steps.

python examples/logic.py > logic.csv
iterdec train logic.csv --hold-out longest --out runs/logic
"""

from random import Random


def formula(rng, size):
    """A formula with this many operations, and its value."""
    if size == 0:
        value = rng.random() < 0.5
        return str(value).lower(), value
    operation = rng.choice(["not", "and", "or"])
    if operation == "not":
        text, value = formula(rng, size - 1)
        return f"not {text}", not value
    split = rng.randrange(size)
    (left, a), (right, b) = formula(rng, split), formula(rng, size - 1 - split)
    return f"( {left} {operation} {right} )", a and b if operation == "and" else a or b


if __name__ == "__main__":
    rng = Random(0)
    print("source,target")
    for _ in range(3000):
        text, value = formula(rng, rng.randint(1, 8))
        print(f"{text},{str(value).lower()}")
