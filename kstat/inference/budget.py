"""How many draws the automatic null can afford."""

from collections.abc import Callable

from kstat.inference.options import RESAMPLES, Options

# Guessed times, in seconds: what is spent on permutations by choice, and what when there is none.
QUICK, PATIENT = 0.8, 4.0
FEWEST_RESAMPLES = 199


def affordable_count(
    seconds: Callable[[int], float], options: Options
) -> tuple[int, tuple[str, ...]]:
    """How many draws to make, and a note if the automatic null makes fewer than the default."""
    count = options.n_resamples
    if options.null != "auto" or count != RESAMPLES:
        return count, ()
    # Below a thousand draws a p-value gets coarse, which is worth a longer wait.
    choices = ((count, PATIENT), (1999, PATIENT), (999, 4 * PATIENT), (499, 4 * PATIENT))
    fewer = next((c for c, limit in choices if seconds(c) <= limit), FEWEST_RESAMPLES)
    note = (
        f"No limit law is safe for these rows, so {fewer} draws were made; "
        "set n_resamples for a finer p-value."
    )
    return fewer, (note,) if fewer < count else ()


def least_count(options: Options) -> int:
    """The draws that a route must afford, or else give way to a coarser one."""
    return min(options.n_resamples, 999) if options.null == "auto" else options.n_resamples
