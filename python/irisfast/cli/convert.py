"""`irisfast convert`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.set_options import IdentityOption
from irisfast.errors import InputError
from irisfast.runtime.locks import lock_arguments


@lock_arguments("output")
def command(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help=".json, .jsonl, a directory of those, or .iris.")
    ],
    output: Annotated[Path, typer.Argument(metavar="OUT", help=".iris, or .json or .jsonl for open-iris.")],
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The encoder of the imported codes: open-iris for the default pipeline of 1.11.1 or 1.11.2, "
            "or any other name. Only galleries with the same encoder can be matched.",
        ),
    ] = None,
    identity: IdentityOption = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="List damaged records as failures.")] = False,
) -> None:
    """Convert between open-iris's serialised templates and a gallery."""
    from irisfast.encoding.presets import PRESETS
    from irisfast.io.formats import open_iris
    from irisfast.io.gallery.file_format import check_gallery_output
    from irisfast.io.gallery.gallery import Gallery
    from irisfast.io.provenance import describe_gallery, relabel_gallery
    from irisfast.io.sources import is_gallery_source

    is_import = is_gallery_source(output)
    json_path = source if is_import else output
    is_json = (
        json_path.suffix.lower() in (open_iris.SINGLE_SUFFIX, *open_iris.LINES_SUFFIXES) or source.is_dir()
    )
    if not is_json or is_import == is_gallery_source(source):
        raise InputError(
            f"cannot convert {source} to {output}: convert .json, .jsonl or a directory of them to .iris, "
            "or .iris to .json or .jsonl"
        )
    if is_import:
        check_gallery_output(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        fingerprint = PRESETS[encoder].fingerprint if encoder in PRESETS else encoder
        gallery = open_iris.read_templates(
            source, fingerprint, skip_bad=skip_bad, temporary_directory=output.parent
        )
    elif encoder is not None:
        raise InputError("--encoder applies only to imports: a gallery records its encoder")
    else:
        gallery = Gallery.open(source)
    if identity is not None:
        gallery = relabel_gallery(gallery, identity)
    if is_import:
        gallery.save(output)
    else:
        open_iris.write_templates(gallery, output)
    print(describe_gallery(gallery), f"Encoder: {gallery.encoder or 'unknown'}", sep="\n")
    if is_import and gallery.encoder == open_iris.UNSPECIFIED_ENCODER:
        print("To match these with galleries of the open-iris preset, state it with --encoder open-iris.")
    print(f"Wrote {output}")
