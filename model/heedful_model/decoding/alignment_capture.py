"""Gets a request's cross-attention map and its aligning heads out of a single capture."""

from functools import lru_cache

import numpy as np

from heedful_model.alignment.calibration import Calibration
from heedful_model.backends.batch import CaptureLayout, Planes
from heedful_model.decoding.maps import HeadSelection


class AlignmentCapture:
    """A capture adds each head to one plane only, but a head can have up to three uses.

    So heads with the same uses share a plane, and `split` adds planes up for each use.
    """

    def __init__(self, heads: Calibration, view: HeadSelection | None) -> None:
        stack, shown = heads.stack, view.planes if view else 0
        seen = view.layout if view else None
        uses = np.zeros((stack.layers, stack.heads, 3), np.int32)  # in the map, producing, reading
        uses[..., 0] = np.where(seen.plane_of < 0, shown, seen.plane_of) if seen else shown
        # Where one step has no heads, both planes hold those of the other.
        steps = (heads.producing or heads.reading, heads.reading or heads.producing)
        for use, chosen in enumerate(steps, 1):
            for layer, head in chosen:
                uses[layer, head, use] = 1
        is_used = (uses != (shown, 0, 0)).any(axis=-1)
        groups, group_of = np.unique(uses[is_used], axis=0, return_inverse=True)

        plane_of = np.full(is_used.shape, -1, np.int32)
        plane_of[is_used] = group_of.ravel()
        # A share of 1 promises that no plane has two heads. Halving loses no bits.
        share = 1.0 if len(groups) == is_used.sum() else 0.5
        self.layout = CaptureLayout(plane_of, share, len(groups))
        self.extra_planes = max(len(groups) - shown, len(steps))  # beyond the map's, at any time
        self._map_scale = seen.share / share if seen else 0.0
        self._map_bounds = np.searchsorted(groups[:, 0], np.arange(shown + 1))
        self._steps = [
            (np.flatnonzero(groups[:, use]), 1 / (share * len(chosen)))
            for use, chosen in enumerate(steps, 1)
        ]

    @staticmethod
    @lru_cache(maxsize=64)
    def of(heads: Calibration, view: HeadSelection | None) -> "AlignmentCapture":
        """It keeps no state, so requests with the same options share one."""
        return AlignmentCapture(heads, view)

    def split(self, seen: Planes) -> tuple[Planes | None, Planes]:
        """The planes of the map, if there is one, and those to align by. Both are copies.

        The second are the mean of the producing heads, and that of the reading ones.
        """
        aligning = np.stack([seen[groups].sum(axis=0) * scale for groups, scale in self._steps])
        starts, stop = self._map_bounds[:-1], self._map_bounds[-1]
        if not stop:
            return None, aligning
        shown = seen[:stop] if stop == len(starts) else np.add.reduceat(seen[:stop], starts)
        return np.multiply(shown, self._map_scale, dtype=np.float32), aligning
