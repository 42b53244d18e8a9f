"""The error for code whose derivative would be wrong. Both the front end and the passes find such code."""

import linecache

from lanewise.errors import GradientError

from .messages import Site


def gradient_error(problem: str, site: Site) -> GradientError:
    source = linecache.getline(site.filename, site.lineno).strip()
    return GradientError(f'{problem}\n  File "{site.filename}", line {site.lineno}' + f"\n    {source}" * bool(source))
