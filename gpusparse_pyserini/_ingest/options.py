"""What a user can choose about making an index."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._analysis.queries import PRETOKENIZED
from .._engines.placement import Placement
from .._formats.corpus.roles import Reading
from .._index.sizes import STEP_SIZES, StepSizes
from .._util.arguments import Positive, Scale, checked
from .._util.errors import InputError
from .._util.matrices import Tokens

REPEATED_IDS = ("last", "all")


@dataclass(frozen=True)
class Options:
    """The keywords of `convert_index`, checked."""

    scale: float | None = None
    vocabulary: Tokens | None = None
    docids: Iterable[str] | None = None
    encoder: Any = None
    bm25: bool = False
    language: str | None = None  # from `analysis_of`
    store: bool = False
    device: str | None = None
    max_length: int | None = None
    fp16: bool = False
    repeated_ids: str | None = None
    reading: Reading = Reading()
    sizes: StepSizes = STEP_SIZES

    def __post_init__(self) -> None:
        Placement(self.device)
        for name, label, kind in (("scale", "The scale", Scale), ("max_length", "max_length", Positive)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked(label, value, kind))
        has_model = self.encoder is not None
        language_flag = "--pretokenized" if self.language == PRETOKENIZED else "--language"
        problems = {
            "Give either --encoder or --bm25, not both.": has_model and self.bm25,
            f"{language_flag} is for BM25. Add --bm25, or leave it out.": self.language is not None and not self.bm25,
            "--scale is for vectors and models. BM25 counts words, so leave it out.": (
                self.scale is not None and self.bm25
            ),
            f"`repeated_ids` must be {' or '.join(map(repr, REPEATED_IDS))}, not {self.repeated_ids!r}.": (
                self.repeated_ids not in (None, *REPEATED_IDS)
            ),
            "--max-length and --fp16 are for a model. Name one with --encoder, or leave them out.": (
                not has_model and (self.max_length is not None or self.fp16)
            ),
        }
        for problem, is_present in problems.items():
            if is_present:
                raise InputError(problem)

    def refuse_unused_reading(self) -> None:
        if self.reading != Reading() and not self.wants_texts:
            raise InputError("--id-field, --text-fields and --quoting are for texts. Vectors have `id` and `vector`.")

    @property
    def wants_texts(self) -> bool:
        return self.encoder is not None or self.bm25


def analysis_of(language: str | None, pretokenized: bool) -> str | None:
    """The two keywords as one value, which is what `Method.language` holds."""
    if pretokenized and language is not None:
        raise InputError("Give either --language or --pretokenized, not both.")
    return PRETOKENIZED if pretokenized else language
