import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

from semlat.errors import SemlatError

DEMO_FOLDER = Path(__file__).parent.parent / "data" / "demo"


def run_demo(
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="Also copy its files to here.")
    ] = None,
) -> None:
    """Rescore a bundled document of real lattices, and show what changed."""
    from semlat.evaluation.wer import count_errors, format_alignment
    from semlat.formats.reading import read_lattices
    from semlat.formats.tables import read_documents, read_transcripts
    from semlat.pipeline import Rescorer

    if output:
        if output.exists() and (not output.is_dir() or any(output.iterdir())):
            raise SemlatError(f"{output} exists and is not an empty directory")
        shutil.copytree(DEMO_FOLDER, output, copy_function=shutil.copyfile, dirs_exist_ok=True)
        output.chmod(output.stat().st_mode | 0o700)  # The installed files may be read-only
    references = read_transcripts(DEMO_FOLDER / "text")
    lattices = list(read_lattices(DEMO_FOLDER))
    documents = read_documents(DEMO_FOLDER / "utt2doc")
    before = list(Rescorer(semantic=False).rescore(lattices))
    after = list(Rescorer().rescore(lattices, documents))

    print(f"{len(lattices)} PocketSphinx lattices of a short tale, read by a synthetic voice.")
    print("These changed. Errors show as (reference->hypothesis).\n")
    for baseline, rescored in zip(before, after, strict=True):
        if baseline.text == rescored.text:
            continue
        print(rescored.id)
        for name, result in (("trigram", baseline), ("+ meaning", rescored)):
            print(f"  {name:<10} {format_alignment(references[rescored.id], result.text.split())}")
        print()
    for name, results in (("trigram", before), ("+ meaning", after)):
        hypotheses = {result.id: result.text.split() for result in results}
        print(f"{name:<10} {count_errors(references, hypotheses)}")
    print(f"\nThe files are in {output}" if output else "\n`semlat demo -o DIR` copies the files.")
