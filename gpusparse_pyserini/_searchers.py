"""A hit of a `Run` that release 0.1.0 pickled names `_searchers.hits.PairHit`. Only such a pickle imports this."""

import sys

from ._search import hits

sys.modules[f"{__name__}.hits"] = hits
