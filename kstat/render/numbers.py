"""Numbers, counts and lists as a sentence would give them, and numbers as R prints them."""

import math
import sys
from collections.abc import Sequence

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float, digits: int = 3) -> str:
    """A number for a sentence or a table: 0.0123, 12,345 or 1.2 × 10⁻⁷."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    sign, size = "−" if value < 0 else "", abs(value)
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    if not -4 <= int(exponent) < 9:
        return f"{sign}{mantissa} × 10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
    decimals = 0 if size == int(size) else max(digits - 1 - int(exponent), 0)
    return f"{sign}{size:,.{decimals}f}"


def moment(time: object) -> str:
    """A time as it stands in the data: 1898, 1969.083 or 2024-01-31."""
    if isinstance(time, float):
        return f"{time:.3f}".rstrip("0").rstrip(".") if abs(time) >= 1000 else f"{time:.7g}"
    return str(time).removesuffix(" 00:00:00")


def p_number(pvalue: float) -> str:
    """A p-value to two digits, or to more where rounding would carry it across a usual level."""
    for digits in range(2, 8):
        rounded = float(f"{pvalue:.{digits}g}")
        if rounded == pvalue or rounded not in (0.001, 0.01, 0.05, 0.1):
            break
    text = number(pvalue, digits)
    return text.rstrip("0") if text.startswith("0.00") else text


def percent(share: float) -> str:
    """A share as a percentage that rounds neither to 0% nor to 100% unless it is one."""
    value = 100 * share
    if 0 < value < 0.1 or 99.9 < value < 100 - 1e-9:
        return "under 0.1%" if value < 1 else "over 99.9%"
    decimals = 1 if value < 10 or 99 < value < 100 else 0
    return f"{value:.{decimals}f}".removesuffix(".0") + "%"


def p_bounded(pvalue: float, is_bound: bool = False) -> str:
    """As `p_number`, but a bound if it is one, and below machine epsilon, where R gives one too."""
    if pvalue < sys.float_info.epsilon:
        return "< 2.2 × 10⁻¹⁶"
    if not is_bound or pvalue >= 1:
        return p_number(pvalue)
    step = 10.0 ** (math.floor(math.log10(pvalue)) - 1)
    return f"≤ {p_number(float(f'{math.ceil(pvalue / step - 1e-6) * step:.2g}'))}"


def p_clause(pvalue: float, is_bound: bool = False) -> str:
    """The p-value as a clause: p = 0.012, p ≤ 0.001 or p < 2.2 × 10⁻¹⁶."""
    text = p_bounded(pvalue, is_bound)
    return f"p {text}" if text.startswith(("<", "≤")) else f"p = {text}"


def count(how_many: int, noun: str) -> str:
    """A number of things: 1 row, or 1,200 rows."""
    return f"1 {noun}" if how_many == 1 else f"{how_many:,} {noun}s"


def listing(names: Sequence[str]) -> str:
    """Names in a sentence: a, b and c."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def capitalised(text: str) -> str:
    """The text with a capital first letter. Unlike ``str.capitalize``, it lowers no other."""
    return text[:1].upper() + text[1:]


def correlation(value: float) -> str:
    """Two decimals, with a true minus sign."""
    return f"{round(value, 2) + 0:.2f}".replace("-", "−")


def r_vector(values: Sequence[float], digits: int) -> list[str]:
    """Format numbers as R's ``format`` does: one notation and one width for all."""
    finite = [float(value) + 0.0 for value in values if math.isfinite(value)]
    shapes = [_figures_and_exponent(value, digits) for value in finite] or [(1, 0)]
    fixed = f".{max(0, *(figures - 1 - exponent for figures, exponent in shapes))}f"
    scientific = f".{max(figures for figures, _ in shapes) - 1}e"
    # The first wins a tie, so scientific notation must be strictly shorter.
    spec = min(fixed, scientific, key=lambda s: max((len(format(v, s)) for v in finite), default=0))
    special = {"inf": "Inf", "-inf": "-Inf", "nan": "NA"}
    texts = [format(float(value) + 0.0, spec) for value in values]
    texts = [special.get(text, text) for text in texts]
    return [text.rjust(max(map(len, texts))) for text in texts]


def r_number(value: float, digits: int) -> str:
    """Format one number as R does."""
    return r_vector([value], digits)[0]


def r_pvalue(pvalue: float) -> str:
    """What R prints after "p-value"."""
    return "< 2.2e-16" if pvalue < sys.float_info.epsilon else f"= {r_number(pvalue, 4)}"


def _figures_and_exponent(value: float, digits: int) -> tuple[int, int]:
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return max(len(mantissa.replace(".", "").rstrip("0")), 1), int(exponent)


def confidence(level: float) -> str:
    """A confidence level with all its digits: 95% or 99.75%."""
    return f"{100 * level:.6g}%"
