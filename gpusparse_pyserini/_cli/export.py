"""The export command."""

from pathlib import Path

from .._ingest.export import export_index
from .flags import new_parser, parse


def main(argv: list[str]) -> None:
    parser = new_parser(
        "export",
        "Write an index for other engines. A name such as FILE.gz gets it compressed, and - is standard output.",
    )
    parser.add_argument("--index", type=Path, required=True, metavar="DIR", help="a converted index, or a Lucene one")
    parser.add_argument("--vectors", metavar="FILE", help="a JsonVectorCollection, which Anserini indexes")
    parser.add_argument("--ciff", metavar="FILE", help="the Common Index File Format, which PISA and others read")
    parser.add_argument("--npz", metavar="FILE", help="a SciPy matrix of documents by terms, with its docids and terms")
    args = parse(parser, argv)
    export_index(args.index, vectors=args.vectors, ciff=args.ciff, npz=args.npz)
