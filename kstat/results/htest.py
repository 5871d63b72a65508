"""The result of one test."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from kstat.render import tables, text
from kstat.render.figures import Figure
from kstat.render.numbers import confidence, moment, number, p_bounded, r_number, r_pvalue, r_vector
from kstat.render.tables import python_scalar
from kstat.results import wording
from kstat.results.base import DATA_FIGURES, Result
from kstat.results.groups import GroupSummary
from kstat.results.null import NullDistribution, is_bound_of, rejects
from kstat.results.null_figures import NullFigures
from kstat.results.records import About, Description, Figures, Interval, Question, ReadOnly

# A report shows the data, then what was found, and last what lies behind the p-value.
_FIRST = (*DATA_FIGURES, "residuals", "finding")
_BEHIND = ("null", "spectrum", "qq", "components", "scales", "bandwidths", "given", "rows")
# The figures whose finding a test that rejects may quote, in order of preference.
_QUOTED = ("lags", "residuals", "data", "witness")
# These point to some place or part as the most telling, which noise has too.
_POINTING = (
    *("witness", "cells", "variables", "rows", "strata"),
    *("change", "scales", "components", "residuals"),
)
UNCLAIMED = "The test finds nothing clear, so any pattern here may be noise."


def _place(name: str) -> int:
    order = (*_FIRST, None, *_BEHIND)
    return order.index(name if name in order else None)


def _unclaimed(build: Callable[[], Figure | None]) -> Figure | None:
    figure = build()
    return figure and replace(figure, caption=f"{figure.caption} {UNCLAIMED}")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HTest(Result):
    """The result of a hypothesis test, modelled on R's ``htest``.

    Attributes
    ----------
    statistic, pvalue : float
        The statistic, which is printed as ``statistic_name``, and its p-value.
    method, data_name : str
        The name of the test, and what it was run on.
    alternative : {"greater", "less", "two.sided"}
        The direction of the alternative; ``hypothesis`` states it in words.
    direction : str
        What the effect's sign means, such as which group is taken from which; else empty.
    n, n_dropped : int
        The rows used, and those left out for missing values.
    n_effective : float or None
        Under ``weights``, Kish's effective sample size, (Σw)²/Σw².
    groups : GroupSummary or None
        Where groups were compared, what the report says of them.
    parameters, estimate : mapping
        What the statistic depends on, and the sample estimates.
    effect : float or None
        The estimate called ``effect_name``, which ``conf_int`` surrounds.
    conf_int : (float, float) or None
        The effect's interval at ``conf_level``, computed on first use.
    evidence : DataFrame or None
        The evidence in each part of the question, such as at each lag.
    null : NullDistribution
        The distribution that the statistic was judged against.
    notes : tuple of str
        What to beware of, and the ``finding``.
    finding : str
        What an adaptive test found, and where; else empty.
    seed : int or None
        The ``rng`` that replays the result; ``call`` is the whole call.
    """

    statistic: float
    statistic_name: str
    pvalue: float
    method: str
    data_name: str
    n: int
    null: NullDistribution
    question: Question
    alternative: str = "greater"
    hypothesis: str = ""
    direction: str = ""
    is_direction_plain: bool = False  # R's layout shows it, so it is not printed again.
    n_dropped: int = 0
    noun: str = "row"  # What n counts: under counts=, "case".
    n_effective: float | None = None
    groups: GroupSummary | None = None
    notes: tuple[str, ...] = ()
    seed: int | None = None
    parameters: Mapping[str, float | str] = field(default_factory=dict)
    estimate: Mapping[str, float] = field(default_factory=dict)
    effect_name: str = "effect"
    effect_value: float | None = None
    is_effect_time: bool = False  # Then it and its interval are values of time=, dates included.
    evidence: pd.DataFrame | None = None
    conf_level: float = 0.95
    interval: Callable[[], Interval | None] | Interval | None = None
    call: str = ""
    about: About = field(default_factory=About)
    figures: Figures = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("statistic", "pvalue"):
            object.__setattr__(self, name, float(getattr(self, name)))
        for name in ("parameters", "estimate", "figures"):
            items = {key: python_scalar(value) for key, value in getattr(self, name).items()}
            object.__setattr__(self, name, ReadOnly(items))

    @classmethod
    def deferred(cls, statistic: float, pvalue: float, whole: Callable[[], "HTest"]) -> "HTest":
        """A result whose other fields come from the ``whole`` one, once any of them is read."""
        result = cls.__new__(cls)
        vars(result).update(statistic=float(statistic), pvalue=float(pvalue), _whole=whole)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """All the fields."""
        state = vars(self)
        if whole := state.get("_whole"):
            state.update(vars(whole()))
            state.pop("_whole", None)
        return state

    @property
    def effect(self) -> float | None:
        own = self.effect_value
        return self.estimate.get(self.effect_name) if own is None else float(own)

    @property
    def finding(self) -> str:
        return self.null.details.finding

    @cached_property
    def conf_int(self) -> Interval | None:
        ends = self.interval() if callable(self.interval) else self.interval
        return ends if ends is None or self.is_effect_time else (float(ends[0]), float(ends[1]))

    def spell_effect(self, value: float) -> str:
        """The effect, or an end of its interval, for a sentence or a table."""
        return moment(value) if self.is_effect_time else number(value)

    def tidy(self) -> pd.DataFrame:
        """One row, with the same columns for every test.

        ``estimate`` is the effect and ``parameter`` the degrees of freedom; a test that has
        no such thing leaves the cell missing.
        """
        low, high = self.conf_int or (math.nan, math.nan)
        df = self.parameters.get("df", math.nan)
        row = {
            "estimate": math.nan if self.effect is None else self.effect,
            "statistic": self.statistic,
            "p_value": self.pvalue,
            "parameter": math.nan if isinstance(df, str) else float(df),
            "conf_low": low,
            "conf_high": high,
            "method": self.method,
            "alternative": self.alternative,
            "data_name": self.data_name,
            "null": self.null.kind,
            "n": self.n,
            "n_dropped": self.n_dropped,
            "direction": self.direction,
        }
        return pd.DataFrame([row])

    def _stored(self) -> dict[str, object]:
        fields = (
            "method data_name statistic_name statistic pvalue alternative hypothesis parameters "
            "estimate effect_name effect conf_level conf_int direction n n_dropped n_effective "
            "notes finding noun seed call is_direction_plain is_effect_time"
        )
        record = {name: getattr(self, name) for name in fields.split()}
        draws = self.null.draws
        record["null"] = {
            "kind": self.null.kind,
            "n_draws": 0 if draws is None else len(draws),
            "mc_error": self.null.mc_error,
        }
        if self.evidence is not None:
            record["evidence"] = self.evidence.to_dict("records")
        return record

    def __repr__(self) -> str:
        return self._text((*text.omission_notes(self.n_dropped, self.noun), *self._cautions))

    @property
    def _cautions(self) -> tuple[str, ...]:
        return tuple(note for note in self.notes if note != self.finding)

    def _text(self, notes: tuple[str, ...]) -> str:
        """What R's ``print.htest`` writes, followed by the direction and the notes."""
        values = [(self.statistic_name, self.statistic), *self.parameters.items()]
        terms = [f"{name} = {v if isinstance(v, str) else r_number(v, 5)}" for name, v in values]
        lines = [*text.title_lines(self.method), f"data:  {text.abridged(self.data_name)}"]
        lines += text.term_lines(terms, f"p-value {r_pvalue(self.pvalue)}")
        if self.hypothesis:
            lines.append(f"alternative hypothesis: {text.abridged(self.hypothesis)}")
        if self.conf_int is not None:
            level = r_number(100 * self.conf_level, 7)
            lines.append(f"{level} percent confidence interval{self._interval_subject}:")
            ends = map(moment, self.conf_int) if self.is_effect_time else r_vector(self.conf_int, 7)
            lines.append(" " + " ".join(ends))
        if self.estimate:
            # The effect comes first, under its interval.
            in_order = sorted(self.estimate.items(), key=lambda item: item[0] != self.effect_name)
            times = [moment(value) for _, value in in_order if self.is_effect_time]
            lines += ["sample estimates:", *text.estimate_lines(dict(in_order), times)]
        if self.evidence is not None:
            lines += ["evidence:", *tables.plain(tables.on_screen(self.evidence))]
        if self.n_effective is not None:
            lines.append(f"effective sample size: {r_number(self.n_effective, 4)} of {self.n}")
        if self.direction and not self.is_direction_plain:
            lines += text.paragraph("direction", text.abridged(self.direction, text.LONGEST_NOTE))
        if self.finding:
            lines += text.paragraph("finding", text.abridged(self.finding, text.LONGEST_NOTE))
        return text.printable("\n".join([*lines, *text.note_lines(notes), ""]))

    @property
    def _interval_subject(self) -> str:
        """R's interval is that of the quantity in the hypothesis. Any other is named."""
        name = self.effect_name
        is_as_in_r = self.direction or self.hypothesis.startswith(("true mean", f"true {name}"))
        is_as_in_r = is_as_in_r and name != "effect"
        return f" for {name}" if name in self.estimate and not is_as_in_r else ""

    @property
    def _tabled_pvalue(self) -> float | str:
        return p_bounded(self.pvalue, True) if self.null.is_bound else self.pvalue

    @property
    def _bounded_evidence(self) -> tuple[int, ...]:
        if self.evidence is None or self.null.draws is None or not self.null.mc_error:
            return ()
        pvalues, draws = self.evidence.get("p_value", ()), len(self.null.draws)
        return tuple(at for at, pvalue in enumerate(pvalues) if is_bound_of(pvalue, draws))

    def _overview(self) -> dict[str, object]:
        return {
            "finding": f"{wording.evidence(self.pvalue).capitalize()} ({self.method})",
            "p-value": self._tabled_pvalue,
            "estimate": wording.effect_phrase(self),
            "n": self.n,
        }

    def _describe(self) -> Description:
        null = NullFigures(self.null, self.statistic, self.statistic_name, 1 - self.conf_level)
        own = {"null": null.distribution, "spectrum": null.spectrum, "qq": null.qq}
        figures = {**self.figures, **{k: v for k, v in own.items() if k not in self.figures}}
        is_clear = rejects(self.pvalue, self.conf_level)
        if not is_clear:
            figures |= {k: partial(_unclaimed, figures[k]) for k in _POINTING if k in figures}
        return Description(
            title=wording.ask(self.question),
            summary=wording.answer(self, self._shown() if is_clear else ()),
            table=self.evidence,
            bounded=self._bounded_evidence,
            facts=wording.facts(self),
            notes=self._cautions,
            figures={name: figures[name] for name in sorted(figures, key=_place)},
            about=self.about + wording.account(self),
            call=self.call,
            kicker=self.method,
            groups=self.groups.table if self.groups else None,
            printout=self._printout(),
        )

    def _section(self, title: str | None) -> tuple[Description, list[Figure]]:
        parts = ("Behind the p-value" * (name in _BEHIND) for name in self.plots)
        described, figures = super()._section(title)
        return described, [replace(f, part=part) for f, part in zip(figures, parts, strict=True)]

    def _shown(self) -> list[str]:
        """What its plainest figure shows, unless the groups or a signed estimate say it."""
        if self.direction or (self.groups and self.groups.has_measures):
            return []
        name = next((name for name in _QUOTED if name in self.figures), None)
        figure = None if name is None else self._built(name, self.figures[name])
        return [figure.finding] if figure else []

    def _printout(self) -> str:
        return self._text(()).strip("\n").replace("\t", "")

    def _table(self) -> pd.DataFrame:
        row = {"data": self.data_name, self.statistic_name: self.statistic}
        row["p-value"] = self._tabled_pvalue
        if self.effect is not None:
            row[self.effect_name] = moment(self.effect) if self.is_effect_time else self.effect
        if self.conf_int is not None:
            row[f"{confidence(self.conf_level)} CI"] = " to ".join(
                map(self.spell_effect, self.conf_int)
            )
        row["n"] = self.n
        if self.n_effective is not None:
            row["effective n"] = round(self.n_effective)
        if self.n_dropped:
            row[f"{self.noun}s left out"] = self.n_dropped
        return pd.DataFrame([row])


class _OnFirstRead:
    """Stands behind a field of `HTest`, and so is reached only while a result lacks that field."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, result: HTest | None, _: type) -> Any:
        return self if result is None else result.__getstate__()[self.name]


for _name in HTest.__dataclass_fields__:
    setattr(HTest, _name, _OnFirstRead(_name))
