"""A partial Cholesky factor that stays on the device, in float64."""

import numpy as np
import torch
from scipy import sparse

from ridgewise.engines.low_rank import LowRankFactor
from ridgewise.engines.tiles import spans
from ridgewise.engines.torch.entries import DeviceEntries
from ridgewise.engines.torch.resources import download


class DeviceLowRank(LowRankFactor):
    operator: DeviceEntries

    def __init__(self, operator: DeviceEntries, capacity: int) -> None:
        self.operator, self.engine, self.rank = operator, operator.engine, 0
        self._whole = torch.empty(
            (operator.shape[0], capacity), dtype=torch.float64, device=self.engine.device
        )

    @property
    def _factor(self) -> torch.Tensor:
        return self._whole[:, : self.rank]

    def _rows(self, rows: np.ndarray) -> torch.Tensor:
        return self._factor[self.engine.upload(rows, np.int64)]

    def _stripes(self, count: int, width: int) -> list[slice]:
        return spans(count, self.engine.tile_entries // max(width, 1))

    @property
    def array(self) -> np.ndarray:
        return download(self._factor)

    def leftover(self, rows: np.ndarray) -> np.ndarray:
        known = self._rows(rows)
        return download(self.operator.device_tile(rows, rows) - known @ known.T)

    def extend(self, pivots: np.ndarray, whitener: np.ndarray) -> np.ndarray:
        known, mixer = self._rows(pivots).T, self.engine.upload(whitener.T)
        new, norms = self._whole[:, self.rank : self.rank + len(pivots)], []
        for rows in self._stripes(*new.shape):
            piece = (
                self.operator.device_tile(pivots, rows).T.addmm(self._factor[rows], known, alpha=-1) @ mixer
            )
            new[rows] = piece
            norms.append(piece.square().sum(dim=1))
        self.rank += len(pivots)
        return download(torch.cat(norms))

    def store_by_rows(self) -> None:
        """It is stored so from the start."""

    def subtract_from(self, blocks: np.ndarray, members: np.ndarray) -> None:
        for part in self._stripes(len(members), members.shape[1] * self.rank):
            gathered = self._rows(members[part])
            blocks[part] -= download(gathered @ gathered.mT)

    def gram(self, whitener: sparse.csr_array) -> np.ndarray:
        size, total = len(self._whole), self.engine.zeros(self.rank, self.rank)
        members = self.engine.upload(whitener.indices.reshape(size, -1), np.int64)
        entries = self.engine.upload(whitener.data.reshape(size, -1))
        for rows in self._stripes(size, self.rank):
            whitened = self.engine.zeros(rows.stop - rows.start, self.rank)
            for member, entry in zip(members[rows].T, entries[rows].T, strict=True):
                whitened.addcmul_(self._factor[member], entry[:, None])
            total.addmm_(whitened.T, whitened)
        return download(total)

    def project(self, V: np.ndarray) -> np.ndarray:
        return download(self._factor.T @ self.engine.upload(V))

    def expand(self, weights: np.ndarray) -> np.ndarray:
        return download(self._factor @ self.engine.upload(weights))
