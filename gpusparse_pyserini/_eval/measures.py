"""The measures that -m can name, and their parameters.

`ir_measures.parse_measure` reads only a part of these names: it refuses ndcg@10, R@1k, Hits@10 and ndcg_cut_10.
"""

import logging
import re
from collections.abc import Iterable
from types import ModuleType

from .._util.errors import InputError, import_optional

_log = logging.getLogger(__name__)

# In the order that trec_eval prints them.
TREC_MEASURES = (
    *("runid", "num_q", "num_ret", "num_rel", "num_rel_ret", "map", "gm_map", "Rprec", "bpref", "recip_rank"),
    *("iprec_at_recall", "P", "recall", "infAP", "gm_bpref", "Rprec_mult", "utility", "11pt_avg", "binG", "G"),
    *("ndcg", "ndcg_rel", "Rndcg", "ndcg_cut", "map_cut", "relative_P", "success", "set_P", "set_relative_P"),
    *("set_recall", "set_map", "set_F", "num_nonrel_judged_ret"),
)
MSMARCO_MRR, JUDGED = "msmarco_mrr", "judged"
CUT_RECIP_RANK = "recip_rank_at"  # recip_rank with a cutoff, as in RR@10; trec_eval needs -M for that
# The measures that the hits below the last judged one do not affect. num_ret is here since evaluation.py counts it.
IGNORING_THE_TAIL = {*TREC_MEASURES, MSMARCO_MRR, JUDGED, CUT_RECIP_RANK} - {
    *("utility", "G", "ndcg_rel", "Rndcg", "set_P", "set_relative_P", "set_map", "set_F")
}

Measures = dict[str, tuple[str, ...]]  # each measure's parameters; none means its defaults

_NAMES = (*TREC_MEASURES, MSMARCO_MRR, JUDGED)
_GROUPS = ("official", "set", "all_trec")
_CUTOFF = re.compile(r"0*([1-9][0-9]{0,8})")
_FRACTION = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,2})?|\.[0-9]{1,2})")
CUT_MEASURES = ("P", "recall", "ndcg_cut", "map_cut", "relative_P", "success", MSMARCO_MRR, JUDGED, CUT_RECIP_RANK)
_PARAMETERS = {
    **dict.fromkeys(CUT_MEASURES, _CUTOFF),
    **dict.fromkeys(["iprec_at_recall", "Rprec_mult"], _FRACTION),
}
# From a name in papers or ir_measures, in lower case, to the measure that it means without a cutoff and with one.
_OTHER_NAMES = {
    **dict.fromkeys(["rr", "mrr", "recip_rank"], ("recip_rank", CUT_RECIP_RANK)),
    **dict.fromkeys(["ap", "map"], ("map", "map_cut")),
    **dict.fromkeys(["r", "recall"], ("recall", "recall")),
    **dict.fromkeys(["p", "precision"], ("P", "P")),
    **dict.fromkeys(["success", "hit", "hits"], ("success", "success")),
    "ndcg": ("ndcg", "ndcg_cut"),
    "numq": ("num_q", "num_q"),
    "numret": ("num_ret", "num_ret"),
    "numrel": ("num_rel", "num_rel"),
    "numrelret": ("num_rel_ret", "num_rel_ret"),
    "setp": ("set_P", "set_P"),
    "setr": ("set_recall", "set_recall"),
    "setf": ("set_F", "set_F"),
    "setap": ("set_map", "set_map"),
    "iprec": ("iprec_at_recall", "iprec_at_recall"),
}
_WITH_CUTOFF = re.compile(r"(.+?)[@_]([0-9.]+)(k?)", re.IGNORECASE)


def pytrec_eval() -> ModuleType:
    return import_optional("pytrec_eval", "Scoring a run")


def parse_measures(arguments: Iterable[str]) -> Measures:
    """The measures that these values of -m ask for."""
    groups = pytrec_eval().supported_nicknames
    measures: Measures = {}
    for argument in arguments:
        if argument in _GROUPS:
            measures = dict.fromkeys(groups[argument] & {*TREC_MEASURES}, ()) | measures
            continue
        name, dot, text = argument.partition(".")
        if name not in _NAMES:
            add_measure(measures, *_other_spelling(argument))
            continue
        parameters = _parameters(name, text) if dot else ()
        if not measures.get(name):
            measures[name] = parameters
        elif parameters and parameters != measures[name]:
            both = ",".join(measures[name] + parameters)
            _log.warning("As in trec_eval, only the first -m %s counts. For both, give -m %s.%s.", name, name, both)
    return measures


def add_measure(measures: Measures, name: str, parameters: tuple[str, ...]) -> None:
    """Add a measure, or add more parameters to one that is there."""
    measures[name] = tuple(sorted({*measures.get(name, ()), *parameters}, key=float))


def only_line(measures: Measures) -> str | None:
    """The name that trec_eval prints for these measures, if they are sure to give just one line."""
    (name, parameters), *others = measures.items()
    if others or len(parameters) != (name in _PARAMETERS):
        return None
    return "_".join(["recip_rank" if name == CUT_RECIP_RANK else name, *parameters])


def _other_spelling(argument: str) -> tuple[str, tuple[str, ...]]:
    """The measure and parameters of a name as trec_eval prints it (ndcg_cut_10) or as papers write it (nDCG@10)."""
    found = _WITH_CUTOFF.fullmatch(argument)
    written = (found[1] if found else argument).lower()
    ours = {name.lower(): (name, name) for name in _NAMES}
    if not (names := _OTHER_NAMES.get(written) or ours.get(written)):
        raise InputError(
            f"Unknown measure {argument!r}. Write it as in ndcg_cut.10, ndcg_cut_10 or nDCG@10, with -l for the "
            f"lowest relevant grade (in Python, AP(rel=2)), and choose from {', '.join([*_GROUPS, *_NAMES])}."
        )
    return (names[1], _parameters(names[1], found[2] + "000" * len(found[3]))) if found else (names[0], ())


def _parameters(name: str, text: str) -> tuple[str, ...]:
    """A measure's parameters, from text such as 10,100. trec_eval's C code checks none of them itself."""
    pattern = _PARAMETERS.get(name)
    if pattern is None:
        raise InputError(f"The measure {name} takes no parameters here. Give just {name}.")
    parts = text.split(",")
    if not all(map(pattern.fullmatch, parts)):
        example = "10,100" if pattern is _CUTOFF else "0.25,0.5"
        raise InputError(f"Cannot read the cutoffs of {name}.{text}. Write them as in {name}.{example}.")
    given = dict.fromkeys(map(float, parts))
    values = given if name == JUDGED else sorted(given)  # trec_eval sorts them, and Pyserini does not
    return tuple(f"{value:.{0 if pattern is _CUTOFF else 2}f}" for value in values)
