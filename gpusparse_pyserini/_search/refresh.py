"""Moving a searcher to the newest commit of its index, while other threads go on searching."""

from collections.abc import Callable
from pathlib import Path

from .._engines.choice import is_in_the_way, is_placed, next_engine
from .._engines.placement import Placement
from .._index.index import Index
from .._ingest.cache import load_index
from .pipeline import Pipeline
from .text_model import TextModel


def refresh(
    current: Callable[[], Pipeline],
    use: Callable[[Pipeline], None],
    folder: Path,
    placement: Placement,
    check: Callable[[Index], None],
) -> bool:
    """Give `use` a pipeline for the newest commit, unless `current` has one. `check` may refuse the commit.

    No pipeline is closed, since calls may still run on it. Dropping it frees what the next does not share.
    """
    index = load_index(folder, needs_lengths=isinstance(current().model, TextModel), earlier=current().index)
    is_new = index is not current().index
    if not is_new and is_placed(current().engine, placement):
        return False
    check(index)

    def move(may_load: bool) -> None:
        model, engine = current().model, next_engine(current().engine, index, placement, may_load)
        use(Pipeline(type(model)(index, model.warn), engine))

    if is_in_the_way(current().engine, index, placement):
        move(may_load=False)
    move(may_load=True)
    return is_new
