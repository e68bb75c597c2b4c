"""The `semlat` command. Heavy imports are deferred until the signal handlers are installed."""

from semlat.cli.interrupts import unwind_on_signals


def main() -> None:
    with unwind_on_signals():
        from semlat.cli.running import run_command

        run_command()
