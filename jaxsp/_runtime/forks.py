"""A child forked after JAX has run inherits its locks but not its threads, and would hang."""

import os

_first_user: int | None = None


def refuse_if_forked() -> None:
    """Call this before running JAX. It detects only the parent's use of JAX through jaxsp."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if _first_user != os.getpid():
        raise RuntimeError(
            "This process was forked after jaxsp had run, and JAX would hang in it. Start workers "
            "with multiprocessing.get_context('spawn'), or fork before the first use."
        )
