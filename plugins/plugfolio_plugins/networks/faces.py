"""Rules out, in bulk, most of the pairs that a planar graph could not accept.

Each vertex gets the faces of rigid skeletons that an edge from it could run through. Two vertices
of one component that have none in common cannot be joined, and adding edges frees no pair.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

import plugfolio
from plugfolio_plugins.networks.planarity import PlanarGraph, Skeleton, TreeNode

# Stands for every face of a component that has no rigid skeleton.
_ANY = frozenset([None])


class Reach(NamedTuple):
    """Vertex v reaches `faces[starts[v] : starts[v + 1]]`, which are in order."""

    component: plugfolio.Ints
    starts: plugfolio.Ints
    faces: plugfolio.Ints


def reach(graph: PlanarGraph) -> Reach:
    own: list[set[object]] = [set() for _ in graph.joints]
    # Each component ends up hanging from its largest skeleton, so that most ways up are short.
    for skeleton in sorted(graph.rigid, key=lambda part: len(part.vertices)):
        skeleton.make_root()
        for vertex, faces in skeleton.faces.items():
            own[vertex] |= faces
    # For each part: its root, and the cut vertex from which its block hangs.
    roots: dict[TreeNode, TreeNode] = {}
    cuts: dict[TreeNode, TreeNode | None] = {}
    # For each joint: the faces that can be reached from below it.
    reached: dict[TreeNode | None, frozenset[object]] = {None: _ANY}

    def through(part: TreeNode | None, joint: TreeNode) -> frozenset[object]:
        if not isinstance(part, Skeleton):
            return reached[part]
        if not part.rigid:
            return reached[part.above()]
        faces, cut = frozenset(part.faces_with(joint.vertices)), cuts[part]
        way_out = cut if cut and min(cut.vertices) in part.vertices else part.above()
        if way_out and faces & part.faces_with(way_out.vertices):
            return faces | reached[way_out]
        return faces

    for joint in graph.joints:
        way_up = [joint]
        while (above := way_up[-1].above()) and above not in roots:
            way_up.append(above)
        for part in reversed(way_up):
            above = part.above()
            roots[part] = roots[above] if above else part
            cuts[part] = cuts[above] if above and len(above.vertices) > 1 else above
            if len(part.vertices) == 1:
                (vertex,) = part.vertices
                while above and (higher := above.above()) and vertex in higher.vertices:
                    above = higher
                reached[part] = through(above, part) | own[vertex]
            elif len(part.vertices) == 2:
                reached[part] = through(above, part)

    numbers: dict[object, int] = {}
    rows = [sorted(numbers.setdefault(f, len(numbers)) for f in reached[j]) for j in graph.joints]
    return Reach(
        np.array([numbers.setdefault(roots[joint], len(numbers)) for joint in graph.joints]),
        np.cumsum([0, *map(len, rows)]),
        np.array([face for row in rows for face in row]),
    )


@njit(cache=True, nogil=True)
def may_join(known: Reach, first: plugfolio.Ints, second: plugfolio.Ints) -> plugfolio.Bools:
    """False for each pair that is sure to be refused."""
    starts, faces = known.starts, known.faces
    possible = np.empty(len(first), np.bool_)
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        a, b = starts[i], starts[j]
        while a < starts[i + 1] and b < starts[j + 1] and faces[a] != faces[b]:
            behind = faces[a] < faces[b]
            a, b = a + behind, b + (not behind)
        shared = a < starts[i + 1] and b < starts[j + 1]
        possible[pair] = shared or known.component[i] != known.component[j]
    return possible
