"""A matcher's probabilities for a data frame of pairs."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, StructField, StructType

import jaxsp
from jaxsp._io import archive
from jaxsp._io.inputs import RowError
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import position_of, positions_of
from jaxsp.spark.workers import map_tables


def score(
    pairs: DataFrame,
    model: archive.Path | None = None,
    *,
    left: str = "left",
    right: str = "right",
) -> DataFrame:
    """The rows, with a ``probability`` column added. Nothing runs until the result is used.

    Args:
        pairs: A Spark data frame with a pair of strings in each row.
        model: A file from `Matcher.save`, on the driver. By default, the pretrained matcher.
        left, right: The columns to compare.
    """
    if not isinstance(pairs, DataFrame):
        raise TypeError(f"pairs must be a Spark data frame, not a {type(pairs).__name__}.")
    sides = [str(position_of(name, pairs.columns, "The data frame")) for name in (left, right)]
    if positions_of("probability", pairs.columns):
        raise ValueError("The data frame already has a column 'probability'. Rename or drop it.")
    matcher = jaxsp.Matcher.load(model) if model else jaxsp.Matcher.pretrained()

    def add_probability(table: pa.Table) -> pa.Table:
        frame = Frame(table, "A batch")
        texts = list(zip(*map(frame.texts, sides), strict=True))
        try:
            found = matcher.predict_proba(texts)[:, 1]
        except RowError as error:
            beginnings = [text[:40] for text in texts[error.row]]
            raise ValueError(f"In the pair that begins {beginnings}, {error.problem}") from None
        return table.append_column("probability", pa.array(found))

    numbered = pairs.toDF(*map(str, range(len(pairs.columns))))  # mapInArrow trips on dots in names
    schema = StructType([*numbered.schema, StructField("probability", DoubleType())])
    return map_tables(numbered, add_probability, schema).toDF(*pairs.columns, "probability")
