"""Results read back from the JSON that `to_json` wrote.

Format 1 has no ``format`` field, and no ``title``, ``summary``, ``facts`` or ``methods`` for a
test. Every later format only adds fields.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from kstat.errors import KstatError
from kstat.render.tables import strict_json
from kstat.results import wording
from kstat.results.base import JSON_FORMAT, Result
from kstat.results.document import FilePath
from kstat.results.htest import HTest
from kstat.results.null import NullDistribution
from kstat.results.records import About, Description, Details, Question

Record = Mapping[str, Any]

_AS_THEY_ARE = (
    "method data_name statistic_name alternative hypothesis effect_name conf_level n n_dropped "
    "seed call"
)


def load(path: FilePath) -> Result:
    """Read a result that `to_json` wrote, in this version or an earlier one.

    Parameters
    ----------
    path : str or path
        The file, or the JSON text itself.

    Returns
    -------
    HTest or Result
        It prints, tidies and joins a `report`. The JSON holds no data and no draws, so it has no
        figures, and a number that was infinite is NaN.

    Examples
    --------
    >>> import kstat
    >>> result = kstat.t_test("y ~ g", {"y": [1, 2, 4, 7, 8, 9], "g": list("aaabbb")})
    >>> kstat.load(result.to_json()).pvalue == result.pvalue
    True
    """
    is_text = isinstance(path, str) and path.lstrip().startswith("{")
    name = "The text" if is_text else str(path)
    try:
        record = json.loads(str(path) if is_text else Path(path).expanduser().read_bytes())
        if record.get("format", 1) <= JSON_FORMAT:
            result = StoredTable(record) if "rows" in record else StoredTest.of(record)
            repr(result)  # A damaged field fails here, and not on first use.
            return result
    except OSError as error:
        raise KstatError(f"{name} cannot be read: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        lacking = f" (it has no {error})" if isinstance(error, KeyError) else ""
        raise KstatError(
            f"{name} is not the JSON of one result of kstat{lacking}; load reads what "
            "result.to_json() wrote. A pickle opens only in the version that made it"
        ) from error
    raise KstatError(
        f"{name} has format {record['format']}, from a later kstat; upgrade to read it"
    )


@dataclass(frozen=True, eq=False, repr=False)
class StoredTable(Result):
    """An analysis as it was stored: its finding in words, and the rows of `tidy`."""

    record: Record

    def tidy(self) -> pd.DataFrame:
        """The rows, as a new DataFrame."""
        return pd.DataFrame(self.record["rows"], columns=self.record.get("columns"))

    def to_json(self) -> str:
        return strict_json(self.record)

    def _describe(self) -> Description:
        if "printed" in self.record:  # Where that is more than a part of the rows.
            return replace(_description(self.record), table=pd.DataFrame(self.record["printed"]))
        frame = self.tidy()
        shown = frame[self.record.get("shown") or frame.columns]
        return replace(_description(self.record), table=shown.iloc[: self.record.get("n_shown")])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StoredTest(HTest):
    """A test as it was stored. Its words are the stored ones, whatever kstat would say today."""

    record: Record

    @classmethod
    def of(cls, record: Record) -> "StoredTest":
        """From the parsed JSON."""
        is_time, ends, null = (
            record.get("is_effect_time", False),
            record["conf_int"],
            record["null"],
        )

        def value(stored: Any) -> Any:
            if stored is None:
                return math.nan
            return pd.Timestamp(stored) if is_time and isinstance(stored, str) else stored

        found = Details(finding=record.get("finding", ""))
        effect = None if record["effect"] is None else value(record["effect"])
        return cls(
            record=record,
            **{name: record[name] for name in _AS_THEY_ARE.split()},
            statistic=value(record["statistic"]),
            pvalue=record["pvalue"],
            parameters={k: math.nan if v is None else v for k, v in record["parameters"].items()},
            estimate={name: value(stored) for name, stored in record["estimate"].items()},
            effect_value=None if record["effect_name"] in record["estimate"] else effect,
            is_effect_time=is_time,
            interval=ends and _interval(*(None if e is None else value(e) for e in ends)),
            n_effective=record.get("n_effective"),
            direction=record.get("direction", ""),
            is_direction_plain=record.get("is_direction_plain", False),
            evidence=pd.DataFrame(record["evidence"]) if "evidence" in record else None,
            notes=tuple(record["notes"]),
            noun=record.get("noun", "row"),
            null=NullDistribution(null["kind"], mc_error=null["mc_error"], details=found),
            question=Question("joint", (record["data_name"],)),
        )

    def to_json(self) -> str:
        return strict_json(self.record)

    def _describe(self) -> Description:
        evidence = f"The data give {wording.evidence(self.pvalue)} against the null hypothesis."
        unstored = {"title": self.data_name, "summary": evidence, "facts": wording.facts(self)}
        return replace(
            _description({**unstored, **self.record}),
            table=self.evidence,
            notes=self._cautions,
            kicker=self.method,
            printout=self._printout(),
        )


def _interval(low: Any, high: Any) -> tuple[Any, Any]:
    """JSON has null for the open end of a one-sided interval."""
    return -math.inf if low is None else low, math.inf if high is None else high


def _description(record: Record) -> Description:
    return Description(
        title=record["title"],
        summary=record["summary"],
        bounded=tuple(record.get("bounded", ())),
        facts=tuple(map(tuple, record.get("facts", ()))),
        notes=tuple(record["notes"]),
        about=About(record.get("methods", ""), tuple(record.get("references", ()))),
        call=record["call"],
        groups=partial(_groups, record["groups"]) if "groups" in record else None,
        groups_title=record.get("groups", {}).get("title", Description.groups_title),
    )


def _groups(stored: Record) -> tuple[pd.DataFrame, str]:
    return pd.DataFrame(stored["rows"], columns=stored["columns"]), stored["caption"]
