"""Seeded damage to a JSON document."""

import copy
import random

ODD = [None, -1, 10**30, 10**400, 0.5, 1e308, "libm", "nan", [], {}, [[0]], {"x": 1}, True]


def places_in(item):
    for key, child in item.items() if isinstance(item, dict) else enumerate(item):
        yield item, key
        if isinstance(child, dict | list):
            yield from places_in(child)


def damaged_copies(document, count):
    """Each has an odd value in one place."""
    chance = random.Random(0)
    for _ in range(count):
        changed = copy.deepcopy(document)
        parent, key = chance.choice(list(places_in(changed)))
        parent[key] = chance.choice(ODD)
        yield changed
