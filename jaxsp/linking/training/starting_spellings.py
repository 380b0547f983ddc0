"""The spellings that a new model starts with, and the weight of their ratios in each column."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from jaxsp.linking.columns import kinds
from jaxsp.linking.columns.records import Records
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.training.facts import counted_facts
from jaxsp.linking.training.leads import excess_leads
from jaxsp.models.spelling.evidence import Calibration, Scripts, Spellings, spelling_scorer
from jaxsp.models.spelling.saving import pretrained
from jaxsp.models.spelling.table import EditTable

# A search respells into a script that has this share of the right values. For a rarer one, every
# query would take several times as long for the sake of a few rows.
SOUGHT_SHARE = 0.05
SAMPLE = 1000  # left records whose leads are measured
# The mean lead where half of the rows have a partner, and the number of rows that it is worth.
_USUAL_LEAD, _USUAL_ROWS = 1.5, 10


def script_counts(records: Records, k: int, span: range) -> dict[str, int]:
    """How many of these records have a value in each script, the commonest first."""
    scripts, script_of = records.columns[k].scripts
    values = records.entries(k, span)[0]
    counts = np.bincount(script_of[values[values > 0]], minlength=len(scripts))
    return {scripts[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable") if counts[at]}


def sought_scripts(records: Records, k: int) -> tuple[str, ...]:
    counts = script_counts(records, k, records.right)
    least = SOUGHT_SHARE * sum(counts.values())
    return tuple(script for script, count in counts.items() if count >= least)


def with_starting_spellings(
    model: LinkModel, records: Records, tables: Mapping[Scripts, EditTable]
) -> LinkModel:
    """A column of words gets every one of the tables, since a later query may be in any script."""
    for k, kind in enumerate(model.kinds):
        if kind in kinds.WORDS:
            spellings = Spellings(tables, sought=sought_scripts(records, k))
            model = model.with_column(k, spellings=spellings)
    return model


def _mean_lead(model: LinkModel, records: Records, candidates: Pairs, k: int) -> float:
    column = model.columns[k]
    scorer = spelling_scorer(column.spellings, records.columns[k].strings, column.words)
    if scorer is None:
        return _USUAL_LEAD
    pairs = np.concatenate([candidates, candidates[:, ::-1]]) if records.one_table else candidates
    is_query = np.zeros(len(records), bool)
    is_query[np.random.default_rng(0).permutation(len(records.left))[:SAMPLE]] = True
    pairs = pairs[is_query[pairs[:, 0]]]
    leads = excess_leads(pairs[:, 0], scorer.evidence(records.values[pairs, k]).ratios)
    return float((leads.sum() + _USUAL_LEAD * _USUAL_ROWS) / (len(leads) + _USUAL_ROWS))


def spelling_facts(model: LinkModel, records: Records, candidates: Pairs) -> dict[int, dict]:
    """For each column that has tables, the facts of which its intercept is a weighted sum.

    A column that is alone must outweigh every chance resemblance, so its intercept depends on the
    number of rows and on how many have partners. Beside other columns it need only tell agreement.
    """
    found, others = {}, np.expm1(counted_facts(records)["other columns"])
    for k, spellings in enumerate(model.spellings):
        if spellings.tables:
            alone, lead = np.exp(-2 * others[k]), _mean_lead(model, records, candidates, k)
            found[k] = {
                "constant": 1.0,
                "alone": alone,
                "size": alone * np.log(max(len(records.right), 30) / 1000),
                "leads": alone * np.tanh(max(lead, 0) / _USUAL_LEAD),
                "one table": alone * records.one_table,
            }
    return found


def with_calibration(model: LinkModel, k: int, calibration: Calibration) -> LinkModel:
    spellings = dataclasses.replace(model.spellings[k], calibration=calibration)
    return model.with_column(k, spellings=spellings)


def calibrated(model: LinkModel, records: Records, candidates: Pairs) -> LinkModel:
    if not any(spellings.tables for spellings in model.spellings):
        return model
    weights = pretrained().linking
    for k, facts in spelling_facts(model, records, candidates).items():
        intercept = float(sum(weights[name] * value for name, value in facts.items()))
        line = Calibration(weights["slope"], intercept, weights["handicap"])
        model = with_calibration(model, k, line)
    return model
