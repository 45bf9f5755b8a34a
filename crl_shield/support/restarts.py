"""Whether a node that has ended is worth starting again."""

EARLY = 30.0
"""A node that ends with an error this soon has failed to start, s."""
NAMED = "error: "
"""How the nodes begin the message of an error that the user has to mend."""


def lasting_failure(status: int, seconds: float, errors: str) -> str:
    """The cause, if another start would fail alike. `errors` is the end of the node's stderr.

    A node that was killed, or that crashed after running well, is worth another start.
    """
    if status <= 0:
        return ""
    _, named, cause = f"\n{errors}".rpartition(f"\n{NAMED}")
    if named:
        return cause.strip()
    last = errors.strip().rpartition("\n")[2]
    return (last or f"exit status {status}") if seconds < EARLY else ""
