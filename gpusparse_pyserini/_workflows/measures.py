"""The measures that -m can name, and their parameters."""

import logging
import re
from collections.abc import Iterable
from types import ModuleType

from .._util.errors import InputError
from .._util.optional import import_optional

_log = logging.getLogger(__name__)

# In the order that trec_eval prints them.
TREC_MEASURES = (
    *("runid", "num_q", "num_ret", "num_rel", "num_rel_ret", "map", "gm_map", "Rprec", "bpref", "recip_rank"),
    *("iprec_at_recall", "P", "recall", "infAP", "gm_bpref", "Rprec_mult", "utility", "11pt_avg", "binG", "G"),
    *("ndcg", "ndcg_rel", "Rndcg", "ndcg_cut", "map_cut", "relative_P", "success", "set_P", "set_relative_P"),
    *("set_recall", "set_map", "set_F", "num_nonrel_judged_ret"),
)
MSMARCO_MRR, JUDGED = "msmarco_mrr", "judged"

Measures = dict[str, tuple[str, ...]]  # each measure's parameters; none means its defaults

_GROUPS = ("official", "set", "all_trec")
_CUTOFF = re.compile(r"0*([1-9][0-9]{0,8})")
_FRACTION = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,2})?|\.[0-9]{1,2})")
_PARAMETERS = {
    **dict.fromkeys(["P", "recall", "ndcg_cut", "map_cut", "relative_P", "success", MSMARCO_MRR, JUDGED], _CUTOFF),
    **dict.fromkeys(["iprec_at_recall", "Rprec_mult"], _FRACTION),
}


def pytrec_eval() -> ModuleType:
    return import_optional("pytrec_eval", "Scoring a run")


def parse_measures(arguments: Iterable[str]) -> Measures:
    groups = pytrec_eval().supported_nicknames
    measures: Measures = {}
    for argument in arguments:
        if argument in _GROUPS:
            measures = dict.fromkeys(groups[argument] & {*TREC_MEASURES}, ()) | measures
            continue
        name, dot, text = argument.partition(".")
        if name not in (*TREC_MEASURES, MSMARCO_MRR, JUDGED):
            raise InputError(
                f"Unknown measure {argument!r}. Write cutoffs after a dot, as in ndcg_cut.10, and choose from "
                f"{', '.join([*_GROUPS, *TREC_MEASURES, MSMARCO_MRR, JUDGED])}."
            )
        parameters = _parameters(name, text) if dot else ()
        if not measures.get(name):
            measures[name] = parameters
        elif parameters and parameters != measures[name]:
            both = ",".join(measures[name] + parameters)
            _log.warning("As in trec_eval, only the first -m %s counts. For both, give -m %s.%s.", name, name, both)
    return measures


def _parameters(name: str, text: str) -> tuple[str, ...]:
    """trec_eval's C code trusts these, so nothing else may reach it."""
    pattern = _PARAMETERS.get(name)
    if pattern is None:
        raise InputError(f"The measure {name} takes no parameters here. Give -m {name}.")
    parts = text.split(",")
    if not all(map(pattern.fullmatch, parts)):
        example = "10,100" if pattern is _CUTOFF else "0.25,0.5"
        raise InputError(f"Cannot read the cutoffs of {name}.{text}. Write them as in {name}.{example}.")
    return tuple(f"{value:.{0 if pattern is _CUTOFF else 2}f}" for value in sorted(set(map(float, parts))))
