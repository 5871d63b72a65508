"""One call of a public function: its options, its seed, and the text that repeats it."""

import inspect
import json
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from functools import cache, wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

import numpy as np

from kstat.checks import is_among
from kstat.errors import KstatError, shorten
from kstat.formula import ModelFrame, Source
from kstat.formula.partitioned import scan_partitions
from kstat.inference.options import Options, Seed, require_running_options
from kstat.inference.samples import Samples, read_samples, reading_of
from kstat.runtime import working
from kstat.runtime.partitions import is_dask
from kstat.runtime.threads import limit_blas

P = ParamSpec("P")
R = TypeVar("R")

# On so few values BLAS uses one thread of its own accord.
LIGHT_VALUES = 200
_SHARED = frozenset(field.name for field in fields(Options))
_UNSPELT = ("rng", "n_jobs", "progress")
# What other packages call kstat's options.
_SYNONYMS = {
    **dict.fromkeys(["seed", "random_state"], "rng"),
    **dict.fromkeys(["reps", "R", "B", "permutations", "num_resamples"], "n_resamples"),
    **dict.fromkeys(["sample_weight", "w"], "weights"),
    **dict.fromkeys(["freq", "fweights", "freq_weights"], "counts"),
    "workers": "n_jobs",
    "sigma": "bandwidth",
}
# Of the public function that is running: the keywords passed, since its locals cannot tell a
# default from the same value written out; and advice on the formula, which goes with any refusal.
_RUNNING: ContextVar[tuple[Collection[str], list[str]]] = ContextVar("running")


def light_entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """As `entry_point`, for a test that on a small model frame is too quick to limit BLAS for."""
    return entry_point(function, is_light=True)


def entry_point(function: Callable[P, R], *, is_light: bool = False) -> Callable[P, R]:
    """Make a function public: it refuses options not its own, and obeys n_jobs and progress."""
    signature = inspect.signature(function)
    options = list(function.__kwdefaults__ or ())
    most = np.inf if "samples" in signature.parameters else function.__code__.co_argcount
    keywords = frozenset(signature.parameters) - {"samples"}
    # Overflow is caught where it matters, by checks that can name the variable.
    quietly = np.errstate(over="ignore", invalid="ignore")(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if not keywords.issuperset(kwargs):
            unknown = next(name for name in kwargs if name not in keywords)
            advice = _advice(unknown, options, reading_of(function))
            raise KstatError(f"{function.__name__} has no option {unknown}; {advice}")
        if len(args) > most:
            raise KstatError(
                f"{function.__name__} takes {most} arguments, and its options by name; found "
                f'{len(args)}. More variables go in a formula, as in "y ~ x | z" or "~ a + b + c"'
            )
        given: dict[str, Any] = kwargs
        n_jobs, progress = given.get("n_jobs"), given.get("progress", True)
        require_running_options(n_jobs, progress)
        with working(n_jobs, progress, function.__name__, is_light=is_light):
            hints: list[str] = []
            token = _RUNNING.set((kwargs, hints))
            try:
                return quietly(*args, **kwargs)
            except KstatError as error:
                if hints:
                    error.args = (f"{str(error).rstrip('.')}. {hints[0]}",)
                raise
            except MemoryError as error:
                raise KstatError(
                    f"{function.__name__} ran out of memory; use fewer rows or columns"
                ) from error
            finally:
                _RUNNING.reset(token)

    # help() would spell the types' aliases out, over many lines. The docstring has them in words.
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    call.__signature__ = signature.replace(parameters=bare)  # type: ignore[attr-defined]
    return call


@dataclass(eq=False)
class Call:
    """``changed`` holds the options that differ from the function's defaults.

    It holds ``n_resamples`` whenever that was passed, since only a default count may be cut.
    Where ``samples`` were passed, ``formula`` and ``data`` are what they stand for.
    """

    name: str
    formula: str
    data: Any
    options: Options
    changed: Mapping[str, Any]
    seed: int
    samples: Samples | None = None
    takes_groups: bool = False
    takes_counts: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Mapping[str, Any]) -> "Call":
        """From a public function and its ``locals()`` on entry."""
        defaults, usual = _defaults_of(function)
        values = {n: arguments[n] for n, default in defaults.items() if arguments[n] is not default}
        is_count_passed = (
            "n_resamples" in _RUNNING.get(((), []))[0] and arguments.get("n_resamples") is not None
        )
        if is_count_passed:
            values = {n: arguments[n] for n in defaults if n in values or n == "n_resamples"}
        samples = read_samples(function, arguments)
        shared, changed = {}, {}
        for name, value in values.items():
            if name in _SHARED:
                shared[name] = value
            is_kept = name == "n_resamples" and is_count_passed
            if is_kept or not (name in _UNSPELT or _is_default(value, defaults[name])):
                changed[name] = value
        formula, data = arguments.get("formula", ""), arguments.get("data")
        if samples:
            formula, data = samples.formula.text, samples.columns
            shared.update(samples.named)
        options = replace(usual, **shared, is_count_passed=is_count_passed) if shared else usual
        seed = seed_of(values.get("rng", defaults.get("rng")))
        takes = reading_of(function) == "groups", "counts" in defaults
        return cls(function.__name__, formula, data, options, changed, seed, samples, *takes)

    def without_data(self) -> "Call":
        """All that a result needs of the call, so that it does not keep the user's data alive."""
        samples = self.samples
        samples = samples and Samples(samples.formula, {}, samples.inputs, "", samples.named)
        rest = self.changed, self.seed, samples, self.takes_groups, self.takes_counts
        return Call(self.name, self.formula, None, self.options, *rest)

    def generator(self) -> np.random.Generator:
        """A new generator, which always starts from this call's seed."""
        return np.random.default_rng(self.seed)

    def source(self, crossed: bool = False, one_sample: bool = False) -> Source:
        """The formula bound to the data."""
        options = self.options
        # Those that choose the question themselves may have chosen another than was meant.
        chooses = self.name in ("kernel_test", "compare")
        return Source(
            self.samples.formula if self.samples else self.formula,
            self.data,
            na_action=options.na_action,
            cluster=options.cluster,
            time=options.time,
            weights=options.weights,
            counts=options.counts,
            crossed=crossed,
            one_sample=one_sample,
            test="mmd_test" if chooses else self.name if self.takes_groups else "",
        )

    def model_frame(
        self,
        groups: bool = False,
        ranked: bool = False,
        partitioned: bool = False,
        one_sample: bool = False,
    ) -> ModelFrame:
        """The formula evaluated on the data.

        Only a test that can run ``partitioned`` takes a Dask DataFrame. With ``one_sample``,
        ``y ~ 1`` gives a model frame of one block.
        """
        if partitioned and is_dask(self.data):
            return self._partitioned(groups)
        samples = self.samples
        if samples and samples.is_single and not one_sample:
            raise KstatError(
                f"{self.name} compares two samples or more, each an argument of its own, as in "
                f"{self.name}(x, y) or {self.name}(*samples)"
            )
        try:
            source = self.source(one_sample=one_sample)
            model = source.model_frame(groups=groups, ranked=ranked)
        except KstatError as error:
            if samples:
                formula = _spelt(shorten(self.formula, 100))
                error.args = (f"{error} (The samples were read as {formula} on {samples.table}.)",)
            raise
        left = model.blocks[0].variables
        if len(left) * left[0].values.size > LIGHT_VALUES or model.given:
            limit_blas()
        if groups:
            _RUNNING.get(((), []))[1].extend(source.hints)
        return model

    def _partitioned(self, groups: bool) -> ModelFrame:
        """What needs the rows in one place is refused before any partition is read."""
        options = self.options
        refused = {
            "cluster": options.cluster is not None,
            "time": options.time is not None,
            "null": is_among(options.null, ("bootstrap",)) and options.weights is None,
            "rank": options.rank == "full",
            "regressor": not isinstance(options.regressor, str),
        }
        for name in filter(refused.get, refused):
            raise KstatError(
                f"{name}={getattr(options, name)!r} needs the rows in one place, and the data is "
                "a Dask DataFrame; do without it, or pass data.compute()"
            )
        design = {"weights": options.weights, "counts": options.counts}
        return scan_partitions(
            self.formula, self.data, groups, options.n_jobs, na_action=options.na_action, **design
        )

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raise if the user has set one of these options, which have no meaning for this reason."""
        if name := next((name for name in names if name in self.changed), None):
            raise KstatError(f"{name} has no meaning {reason}; leave it out")

    def require_two_sides(self, model: ModelFrame, example: str, *, bar: bool = True) -> None:
        """Refuse a one-sided formula, and one with a z unless the test takes a ``bar``."""
        if model.one_sided or len(model.blocks) != 2 or not (bar or model.given is None):
            wanted = "two sides" if bar else "two sides and no bar"
            raise KstatError(f'{self.name} needs a formula with {wanted}, as in "{example}"')

    def with_options(self, **changes: Any) -> "Call":
        """The same call, as the user sees it, carried out with other options."""
        return replace(self, options=replace(self.options, **changes))

    def text(self, seeded: bool = True, inputs: str | None = None) -> str:
        """The Python that repeats the call on a frame named ``data``, or on other ``inputs``."""
        samples = self.samples
        inputs = inputs or (samples.inputs if samples else f"{_spelt(self.formula)}, data")
        named = samples.named if samples else {}
        options = {**self.changed, **({"rng": self.seed} if seeded else {})}
        arguments = [
            f"{name}={name if name in named else _spelt(value)}" for name, value in options.items()
        ]
        return f"kstat.{self.name}({', '.join([inputs, *arguments])})"


@cache
def _defaults_of(function: Callable[..., Any]) -> tuple[Mapping[str, Any], Options]:
    """A function's defaults, and the options they make. None leaves one at its usual value."""
    defaults = inspect.unwrap(function).__kwdefaults__
    shared = {name: defaults[name] for name in defaults.keys() & _SHARED}
    return defaults, Options(**{name: each for name, each in shared.items() if each is not None})


def _advice(unknown: str, options: list[str], reading: str) -> str:
    if unknown == "paired" and reading in ("variables", "table"):
        return "it always takes a row of x with the same row of y"
    if unknown == "paired":
        return 'name the pairs behind the bar, as in "y ~ group | subject"'
    if unknown in ("x", "y", "samples") and reading:
        return "pass the samples first, without names"
    if unknown == "time":
        stretches = " Or name independent stretches of time, such as years, in cluster=."
        return (
            "it does not allow for the order of a series. kernel_test and changepoint_test do."
            + stretches * ("cluster" in options)
        )
    if unknown in ("rng", "seed", "random_state") and "rng" not in options:
        return "its result does not depend on a seed, so leave it out"
    if unknown == "cluster" and "null" in options:
        return "it needs independent rows. Use kernel_test, or test one summary of each cluster"
    if unknown == "weights":
        tables = " If each row stands for that many equal rows, pass counts=." * (
            "counts" in options
        )
        return f"it has no weighted form. Use kernel_test, t_test, cor_test or chisq_test.{tables}"
    if unknown == "counts":
        return "it needs a row for each case. kernel_test and chisq_test take a table of counts"
    near = get_close_matches(_SYNONYMS.get(unknown, unknown), options, 1, cutoff=0.8)
    return f"did you mean {near[0]}?" if near else f"it takes {', '.join(options)}"


def seed_of(rng: Seed) -> int:
    """An integer that replays the call: ``rng`` itself, or one drawn from it."""
    if rng is None:
        return secrets.randbits(48)
    if isinstance(rng, int) and rng >= 0:
        return int(rng)
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise KstatError(
            f"rng must be None, a whole number from 0 or a numpy Generator; found {rng!r}"
        ) from error
    return int(rng) if isinstance(rng, Integral) else int(generator.integers(2**48))


def _is_default(value: object, default: object) -> bool:
    return value is default or (isinstance(value, str | int | float) and value == default)


def _spelt(value: object) -> str:
    if isinstance(value, str):
        if '"' in value and "'" not in value:
            return repr(value)
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, tuple | list):
        inside = ", ".join(map(_spelt, value))
        if isinstance(value, list):
            return f"[{inside}]"
        return f"({inside},)" if len(value) == 1 else f"({inside})"
    if isinstance(value, np.generic):
        return repr(value.item())
    return value.__name__ if inspect.isfunction(value) else repr(value)
