"""Runs a program of checked rounds through a reshard.

Such a program takes a number of rounds. It prints a line that starts with "round" after
each, and exits at the first wrong reply.
"""

from harness import ROOT, SLOT_COUNT, Deployment, Process, wait_until

PROGRAMS = ROOT / "tests/clients/programs"
PYTHON = ROOT / ".cache/python/bin/python"
# More than any test waits for.
MANY = 1000000


def url(deployment: Deployment, suffix: str = "") -> str:
    return f"redis://{deployment.proxy.address}{suffix}"


def survives_resharding(deployment: Deployment, program: Process, rounds: int = 2) -> None:
    """The program does `rounds` more rounds at each stage of a scale-out and a scale-in."""

    def advance() -> None:
        goal = program.stdout.count("round") + rounds
        wait_until(
            lambda: not program.running or program.stdout.count("round") >= goal, "rounds", 120
        )
        assert program.running, program.stderr

    advance()
    deployment.scale_out()
    advance()
    if not deployment.is_cluster:
        # Whichever slots the program uses, they move.
        deployment.move(0, SLOT_COUNT - 1, deployment.spares[0])
        advance()
    deployment.scale_in()
    advance()
    program.kill()
