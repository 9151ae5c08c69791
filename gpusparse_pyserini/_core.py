"""A `SearchArrays` that release 0.1.0 pickled names `_core.strings.StringTable`. Only such a pickle imports this."""

import sys

from ._index import strings

sys.modules[f"{__name__}.strings"] = strings
