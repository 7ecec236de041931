"""Format values for display on a terminal or a page."""

import math
from numbers import Integral, Real


def format_value(value: object) -> str:
    """Format a number with at least four significant digits, and None or NaN as a dash."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "-"
    if isinstance(value, Integral):
        return str(value) if isinstance(value, bool) else f"{int(value):,}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 999.95 <= math.fabs(value) < 1e12 else f"{value:#.4g}"
    return str(value)
