"""Searches, losses and learners for any score function. None depends on strings or lattices."""

from jaxsp.recipe.beam import Decoder, beam_search, greedy_search, prefix_decoder
from jaxsp.recipe.expectation import closed_form_em, em, em_surrogate
from jaxsp.recipe.imitation import Oracle, edit_distance_oracle, imitation_loss
from jaxsp.recipe.learners import grid_search, minibatch
from jaxsp.recipe.losses import (
    gaussian_prior,
    hinge_loss,
    log_loss,
    perceptron_loss,
    risk_loss,
    zero_one_loss,
)
from jaxsp.recipe.objective import Examples, Objective
from jaxsp.recipe.quasi_newton import bfgs, lbfgs
from jaxsp.recipe.result import Result, Stop
from jaxsp.recipe.searches import Hypotheses, Search, dynamic_program, enumeration, marginalize
from jaxsp.recipe.solvers import assignment, integer_program

__all__ = [
    "Decoder",
    "Examples",
    "Hypotheses",
    "Objective",
    "Oracle",
    "Result",
    "Search",
    "Stop",
    "assignment",
    "beam_search",
    "bfgs",
    "closed_form_em",
    "dynamic_program",
    "edit_distance_oracle",
    "em",
    "em_surrogate",
    "enumeration",
    "gaussian_prior",
    "greedy_search",
    "grid_search",
    "hinge_loss",
    "imitation_loss",
    "integer_program",
    "lbfgs",
    "log_loss",
    "marginalize",
    "minibatch",
    "perceptron_loss",
    "prefix_decoder",
    "risk_loss",
    "zero_one_loss",
]
