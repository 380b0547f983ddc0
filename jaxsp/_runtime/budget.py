"""How large a batch should be. A back end gives a budget, and batches are planned to it."""

import math
from typing import NamedTuple

FEWEST_ROWS = 32


class Budget(NamedTuple):
    """The limits on a batch that suit a back end."""

    rows: int  # in one batch
    cells: int  # in one batch
    spare_cells: float  # the padding to accept in order to compile one shape fewer

    def row_counts(self, cells_each: int) -> list[int]:
        """Up to three batch sizes, to limit recompilation."""
        most = min(self.rows, 2 ** int(math.log2(max(self.cells / cells_each, 1))))
        few = min(FEWEST_ROWS, max(most // 8, 1))
        return sorted({few, 2 ** int(math.log2(few * most) / 2), most})
