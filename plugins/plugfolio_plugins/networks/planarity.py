"""A graph that accepts an edge only if it stays planar (after Di Battista and Tamassia, 1996).

The graph is kept as a tree of parts. Its skeletons are cycles, and rigid (3-connected) pieces,
which have only one set of faces. Skeletons meet at a pair of vertices, about which they can be
flipped, and blocks meet at one vertex. An edge can be added if, in each rigid skeleton on the way
between its ends, the way in and the way out lie on one face.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple


class Face:
    def __init__(self, ring: list[int]) -> None:
        self.ring = ring


class TreeNode:
    """A node of the tree. A joint is one of a single vertex, or of an edge's two."""

    rigid = False
    parent: TreeNode | None = None
    merged_into: TreeNode | None = None
    # For a pair: the skeletons that meet at it, and one more if it is an edge of the graph.
    sides = 0

    def __init__(self, vertices: Collection[int]) -> None:
        self.vertices = vertices

    def above(self) -> TreeNode | None:
        while self.parent and self.parent.merged_into:
            self.parent = self.parent.merged_into
        return self.parent

    def make_root(self) -> None:
        part: TreeNode | None = self
        below = None
        while part:
            above = part.above()
            part.parent, below, part = below, part, above


class Skeleton(TreeNode):
    """Starts as a cycle, with a face on either side."""

    def __init__(self, ring: list[int]) -> None:
        self.ring, faces = ring, (Face(ring), Face(ring))
        self.vertices = self.faces = {vertex: set(faces) for vertex in ring}

    def faces_with(self, vertices: Collection[int]) -> set[Face]:
        return set.intersection(*(self.faces[vertex] for vertex in vertices))

    def absorb(self, other: Skeleton) -> None:
        other.merged_into = self
        for vertex, faces in other.faces.items():
            self.faces.setdefault(vertex, set()).update(faces)

    def glue(self, gone: Face, kept: Face, edge: Collection[int]) -> None:
        """Make one face of two, by leaving out the edge that they share."""
        first, last = edge
        kept.ring = _long_way(gone.ring, first, last) + _long_way(kept.ring, last, first)[1:-1]
        for vertex in gone.ring:
            self.faces[vertex].remove(gone)
            self.faces[vertex].add(kept)

    def split(self, face: Face, first: int, last: int) -> None:
        ring = _turned(face.ring, first)
        at = ring.index(last)
        face.ring, other = ring[: at + 1], Face([*ring[at:], first])
        for vertex in ring[at + 1 :]:
            self.faces[vertex].remove(face)
        for vertex in other.ring:
            self.faces[vertex].add(other)


class _Crossing(NamedTuple):
    """A skeleton that a new edge crosses, and the joints by which it comes in and goes out."""

    skeleton: Skeleton
    entry: TreeNode
    exit: TreeNode

    def shared_faces(self) -> set[Face]:
        return self.skeleton.faces_with([*self.entry.vertices, *self.exit.vertices])

    def other_face(self, pair: TreeNode, face: Face) -> Face:
        return (self.skeleton.faces_with(pair.vertices) - {face}).pop()


class PlanarGraph:
    """On the vertices 0 to `size` - 1, with no edge at first."""

    def __init__(self, size: int) -> None:
        self.joints = [TreeNode((vertex,)) for vertex in range(size)]
        self.rigid: dict[Skeleton, None] = {}
        self._pairs: dict[frozenset[int], TreeNode] = {}

    def add(self, first: int, last: int) -> bool:
        """Add an edge that the graph does not have, unless it would no longer be planar."""
        root, path = self.joints[last], [self.joints[first]]
        root.make_root()
        while above := path[-1].above():
            path.append(above)
        if path[-1] is not root:
            path[0].make_root()
            edge = path[0].parent = self._pair(first, last)
        else:
            cuts = [at for at, part in enumerate(path) if len(part.vertices) == 1]
            blocks = [path[begin : end + 1] for begin, end in pairwise(cuts)]
            routes = [self._route(block) for block in blocks]
            if not all(step.shared_faces() for route in routes for step in route):
                return False
            chords = [self._chord(*crossing) for crossing in zip(blocks, routes, strict=True)]
            edge = self._pair(first, last)
            if len(blocks) > 1:
                # The new edge closes a cycle through the cut vertices, and makes the blocks one.
                self._hang_cycle([vertex for at in cuts for vertex in path[at].vertices])
                for chord in chords:
                    chord.sides += 1
        edge.parent = root
        edge.sides += 1
        return True

    def _pair(self, *ends: int) -> TreeNode:
        return self._pairs.setdefault(frozenset(ends), TreeNode(ends))

    def _route(self, block: list[TreeNode]) -> list[_Crossing]:
        """The skeletons between a block's two ends; none if those are a pair already."""
        (first,), (last,) = block[0].vertices, block[-1].vertices
        if frozenset((first, last)) in self._pairs:
            return []
        begin, end = 1, len(block) - 2
        while first in block[begin + 1].vertices:
            begin += 1
        while end > begin and last in block[end - 1].vertices:
            end -= 1
        way = [block[0], *block[begin : end + 1], block[-1]]
        return [
            _Crossing(part, way[at - 1], way[at + 1])
            for at, part in enumerate(way)
            if isinstance(part, Skeleton)
        ]

    def _chord(self, block: list[TreeNode], route: list[_Crossing]) -> TreeNode:
        """Make a block's two ends a pair, which becomes the root of the block's own tree."""
        (first,), (last,) = block[0].vertices, block[-1].vertices
        chord = block[0].parent = self._pair(first, last)
        block[-2].parent = None
        (route[-1].skeleton if route else chord).make_root()
        if len(route) == 1 and not route[0].skeleton.rigid:
            self._shorten(route[0])
        elif route:
            self._merge([self._shortened(step) for step in route], first, last).parent = chord
            chord.sides += 1
        return chord

    def _shorten(self, step: _Crossing) -> list[int]:
        """Cut a cycle down to its joints' vertices. Each arc that is cut off is a new cycle."""
        kept = [*step.entry.vertices, *step.exit.vertices]
        ring = [*_turned(step.skeleton.ring, kept[0]), kept[0]]
        places = [at for at, vertex in enumerate(ring) if vertex in kept]
        for begin, end in pairwise(places):
            if end - begin > 1:
                self._hang_cycle(ring[begin : end + 1])
        return [ring[at] for at in places[:-1]]

    def _shortened(self, step: _Crossing) -> _Crossing:
        if step.skeleton.rigid:
            return step
        ring = self._shorten(step)
        short = step.skeleton.merged_into = Skeleton(ring)
        for ends in pairwise([*ring, ring[0]]):
            if (pair := self._pair(*ends)).parent is None:
                pair.parent = short
                pair.sides += 1
        return step._replace(skeleton=short)

    def _hang_cycle(self, ring: list[int]) -> None:
        """A new cycle, below the pair of its two ends and above its other edges."""
        cycle = Skeleton(ring)
        cycle.parent = self._pair(ring[0], ring[-1])
        cycle.parent.sides += 1
        for ends in pairwise(ring):
            self._pair(*ends).parent = cycle

    def _merge(self, route: Sequence[_Crossing], first: int, last: int) -> Skeleton:
        """One rigid skeleton of all on the route, with the edge from `first` to `last`."""
        crossed = [step.shared_faces().pop() for step in route]
        # At each pair on the way, the two faces that the new edge does not cross.
        behind = [
            (left.other_face(left.exit, face), right.other_face(right.entry, following))
            for (left, face), (right, following) in pairwise(zip(route, crossed, strict=True))
        ]
        whole = max((step.skeleton for step in route), key=lambda part: len(part.vertices))
        for step in route:
            if step.skeleton is not whole:
                whole.absorb(step.skeleton)
                self.rigid.pop(step.skeleton, None)
        for at, (left, right) in enumerate(behind):
            pair = route[at].exit
            whole.glue(crossed[at], crossed[at + 1], pair.vertices)
            pair.sides -= 1
            if pair.sides == 1:
                # Nothing else meets at this pair, and it is no edge of the graph.
                whole.glue(left, right, pair.vertices)
                self._pairs.pop(frozenset(pair.vertices)).merged_into = whole
        whole.split(crossed[-1], first, last)
        whole.rigid, self.rigid[whole] = True, None
        return whole


def _turned(ring: list[int], first: int) -> list[int]:
    at = ring.index(first)
    return ring[at:] + ring[:at]


def _long_way(ring: list[int], first: int, last: int) -> list[int]:
    """The whole ring, from `first` round to its neighbour `last`."""
    ring = _turned(ring, first)
    return ring if ring[-1] == last else [first, *ring[:0:-1]]
