"""A few states through which every loop in the chain passes. A lifecycle has about two for each plan."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

MAX_HUBS = 16


def first_part(successors: Sequence[list[int]]) -> list[set[int]]:
    """The first few states, if all the rest are wired as copies of them, as segments are. Otherwise every state."""
    size = 1
    for state, targets in enumerate(successors):
        if state < size:
            size = max(size, max(targets) + 1)
    copies = [[start + to for to in row] for start in range(0, len(successors), size) for row in successors[:size]]
    return list(map(set, successors[:size] if copies == successors else successors))


def find_hubs(successors: Sequence[set[int]]) -> tuple[list[int], list[int]]:
    """The hubs, and all states with each after the other states that it leads to, hubs last.

    Both are empty if too many hubs would be needed. Staying put does not count as a loop.
    """
    onward = {state: targets - {state} for state, targets in enumerate(successors)}
    inward: dict[int, set[int]] = {state: set() for state in onward}
    for state, targets in onward.items():
        for target in targets:
            inward[target].add(state)

    def remove(state: int) -> list[int]:
        targets, sources = onward.pop(state), inward.pop(state)
        for target in targets:
            inward[target].discard(state)
        for source in sources:
            onward[source].discard(state)
        return [*targets, *sources]

    hubs: list[int] = []
    suspects = list(onward)
    while onward:
        if not suspects:
            if len(hubs) == MAX_HUBS:
                return [], []
            hubs.append(max(onward, key=lambda state: len(inward[state]) * len(onward[state])))
            suspects = remove(hubs[-1])
        elif (state := suspects.pop()) in onward and not (onward[state] and inward[state]):
            suspects += remove(state)  # no loop can pass through it
    hubs = hubs or [0]
    rest = {s: targets - {s, *hubs} for s, targets in enumerate(successors) if s not in hubs}
    return hubs, [*TopologicalSorter(rest).static_order(), *hubs]
