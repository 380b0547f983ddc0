"""Starts the ``jaxsp`` program. It imports little, so that Ctrl-C is handled from the start."""

import signal
import sys


def main() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        import jaxsp.cli.main

        jaxsp.cli.main.main()
    except BaseException:  # a library that is being imported may turn it into another error
        if not interrupted:
            raise
        print("error: Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # all that is left is to exit


if __name__ == "__main__":
    main()
