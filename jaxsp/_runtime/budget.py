"""How large a batch should be. A back end gives a budget, and batches are planned to it."""

import math
from typing import NamedTuple

FEWEST_ROWS = 32


class Budget(NamedTuple):
    """What suits the way that batches will be swept."""

    rows: int  # in one batch
    cells: int  # in one batch
    spare_cells: float  # of padding, worth accepting to save one shape

    def row_counts(self, cells_each: int) -> list[int]:
        """Few, middling and as many as fit."""
        most = min(self.rows, 2 ** int(math.log2(max(self.cells / cells_each, 1))))
        few = min(FEWEST_ROWS, max(most // 8, 1))
        return sorted({few, 2 ** int(math.log2(few * most) / 2), most})
