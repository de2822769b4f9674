"""Small random control-flow graphs, on which to try a student's algorithm."""

import random
from collections.abc import Iterator
from string import ascii_lowercase

Graph = dict[str, list[str]]


def random_graphs() -> Iterator[Graph]:
    """The smallest come first. The first node reaches all others, and no edge leads back to it."""
    chance = random.Random(0)
    for size in (size for size in range(3, 10) for _ in range(30)):
        entry, *others = list(ascii_lowercase[:size])
        graph: Graph = {entry: [], **{node: [] for node in others}}
        reached = [entry]
        for node in chance.sample(others, len(others)):
            graph[chance.choice(reached[-2:])].append(node)
            reached.append(node)
        for successors in graph.values():
            if (extra := chance.choice(others)) not in successors and chance.random() < 0.5:
                successors.append(extra)
        yield graph


def as_text(graph: Graph) -> str:
    return "\n".join(f"{node} -> {', '.join(after) or 'exit'}" for node, after in graph.items())
