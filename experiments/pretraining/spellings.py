"""The file of spellings that jaxsp ships."""

from pathlib import Path

from experiments.data import spelt_names
from experiments.pretraining import spelling_calibration as calibration
from experiments.pretraining import spelling_tables as tables
from experiments.support import report
from jaxsp.models.spelling.evidence import Spellings
from jaxsp.models.spelling.saving import Pretrained, write_pretrained
from jaxsp.text.scripts import LATIN


def pretrain(path: Path, quick: bool) -> None:
    """Prints how each table does on held-out words, after EM and as an edit CRF. The CRF ships."""
    found, rows = {}, []
    for script, name in spelt_names.SCRIPTS.items():
        training = tables.word_pairs(spelt_names.words(script, "train")[: 500 if quick else None])
        held_out = tables.word_pairs(
            spelt_names.words(script, "held out")[: 300 if quick else 3000]
        )
        generative = tables.generative_table(training)
        found[name, LATIN] = crf = tables.discriminative_table(generative, training)
        shares = (f"{tables.first_place(table, held_out):.3f}" for table in (generative, crf))
        rows.append([script, len(crf.edits), *shares])
    report.print_table("First place on held-out words", ["", "edits", "EM", "edit CRF"], rows)
    spellings = Spellings(found, calibration.matcher_calibration(Spellings(found)))
    curves = (calibration.curves(job, spellings) for job in calibration.jobs(spellings, quick))
    weights = calibration.linking_weights(list(filter(None, curves)))
    write_pretrained(path, Pretrained(spellings, weights))
    print(f"\n{path}: {path.stat().st_size:,} bytes")
