"""Orderings of directed graphs, given as each node's predecessors."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def post_order(needs: Mapping[Node, Iterable[Node]], roots: Iterable[Node]) -> Iterator[list[Node]]:
    """For each root, the nodes first reached from it, each after what it needs, cycles aside."""
    seen: set[Node] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        path, reached = [(root, iter(needs[root]))], []
        while path:
            for node in path[-1][1]:
                if node not in seen:
                    seen.add(node)
                    path.append((node, iter(needs[node])))
                    break
            else:
                reached.append(path.pop()[0])
        yield reached


def cycles_in_order(needs: Mapping[Node, Iterable[Node]]) -> list[list[Node]]:
    """The strongly connected components, each after those that it needs (Kosaraju).

    SciPy has this too, but importing it takes longer than most runs.
    """
    serves: dict[Node, list[Node]] = {node: [] for node in needs}
    for node, needed in needs.items():
        for other in needed:
            serves[other].append(node)
    finished = [node for tree in post_order(serves, reversed(list(needs))) for node in tree]
    return list(post_order(needs, reversed(finished)))


def connected(cliques: Iterable[Iterable[Node]]) -> list[list[Node]]:
    """The sets of nodes that hang together, if all those in each of the `cliques` do."""
    neighbours: dict[Node, list[Node]] = {}
    for first, *others in map(list, cliques):
        neighbours.setdefault(first, []).extend(others)
        for other in others:
            neighbours.setdefault(other, []).append(first)
    return [nodes[::-1] for nodes in post_order(neighbours, neighbours)]
