"""The native library's machine.h is generated from the model. Run this module to write it anew."""

import jax

from jaxsp.csrc.build import FOLDER
from jaxsp.lattice.checked import check, log_weights
from jaxsp.lattice.dispatch.machine import describe_machine
from jaxsp.lattice.scan.tasks import KernelTask
from jaxsp.models import WordCRF


def machine_of_the_model():
    model = WordCRF()
    text = jax.tree.map(lambda array: array[0], model.encode(["a b"]))
    form = jax.eval_shape(lambda: check(model.lattice(model.init(), text, text)))
    note = "// Generated from WordCRF's lattice by `python -m tests.native.test_form`.\n"
    return note + describe_machine(
        form, KernelTask("COUNTS", False, (True,) * len(log_weights(form)))
    )


def test_the_library_sweeps_the_models_own_lattice():
    assert (FOLDER / "machine.h").read_text() == machine_of_the_model()


if __name__ == "__main__":
    (FOLDER / "machine.h").write_text(machine_of_the_model())
