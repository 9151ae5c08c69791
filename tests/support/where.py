"""Filters on fields by brute force, written to be checked by eye, and random records and filters for them."""

import operator
import random

from support.indexes import random_collection

ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
LONG = "https://example.org/" + "x" * 44
VALUES = {
    "tenant": ["acme", "acme ", "Acme", "", "é", "潮", "😀", LONG, LONG + "a", LONG + "b"],
    "year": [-1, 0, -0.0, 0.5, 2020, 2020.0, 2021, 2**53, 2**53 + 1, 2**64 - 1, 2**64, -(2**63) - 1, 1e30, -1e300],
    "date": ["2019-12-31", "2020-01-01", "2020-01-01T08:00:00Z", "2021-06-15"],
    "draft": [True, False],
    "tags": ["a", "b", "c"],
    "mixed": [1, "1", True, 0, False],
}


def matches(record, where):
    def holds(name, given):
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(matches(record, each) for each in given)
        value = record.get(name)
        value = record.get("metadata", {}).get(name.removeprefix("metadata.")) if value is None else value
        values = value if isinstance(value, list) else [] if value is None else [value]
        return all(passes(values, *test) for test in (given if isinstance(given, dict) else {"$eq": given}).items())

    return all(holds(*each) for each in where.items())


def passes(values, test, operand):
    if test in ("$ne", "$nin"):
        return not passes(values, {"$ne": "$eq", "$nin": "$in"}[test], operand)
    pairs = [(value, each) for value in values for each in (operand if test == "$in" else [operand])]
    return any(kind(value) == kind(each) and ORDERINGS.get(test, operator.eq)(value, each) for value, each in pairs)


def kind(value):
    return int if type(value) is float else type(value)


def random_records(seed, size, terms=4):
    """Vectors with fields, at the top or in `metadata`. The first records have every value in both places."""
    rng, records = random.Random(seed), []

    def fields(number):
        if number < len(VALUES["year"]):
            return {name: values[number % len(values)] for name, values in VALUES.items()}
        some = {name: rng.choice([*values, None]) for name, values in VALUES.items() if rng.random() < 0.5}
        return some | ({"tags": rng.sample(VALUES["tags"], rng.randint(1, 3))} if "tags" in some else {})

    for number, (docid, vector) in enumerate(random_collection(seed, size, terms)):
        records.append({"id": docid, "vector": vector or {"t0": 1}, **fields(number), "metadata": fields(number)})
    return records


def random_where(rng, depth=0):
    if depth < 2 and rng.random() < 0.4:
        return {rng.choice(["$and", "$or"]): [random_where(rng, depth + 1) for _ in range(rng.randint(1, 3))]}
    where = {}
    for name in rng.sample([*VALUES, "id"], rng.choice([1, 1, 2])):
        choices = VALUES.get(name, ["1", "25", "5"])
        value = rng.choice(choices)
        is_ordered = not isinstance(value, bool) and len(str(value)) <= len(LONG)
        test = rng.choice(["$eq", "$ne", "$in", "$nin", *(ORDERINGS if is_ordered else ())])
        if test in ("$in", "$nin"):
            value = [each for each in choices if kind(each) == kind(value) and rng.random() < 0.5]
        where["metadata." * (name != "id" and rng.random() < 0.2) + name] = value if test == "$eq" else {test: value}
    return where
