"""`irisfast demo`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.audit import print_datasets, report_audits
from irisfast.cli.options import ThreadsOption


def command(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The directory for the sets and the report.")
    ] = Path("irisfast-demo"),
    threads: ThreadsOption = None,
) -> None:
    """Simulate a real and a synthetic set, plant a few leaks, and audit them."""
    from irisfast.auditing.audit import audit
    from irisfast.reports.audit import check_report_directory
    from irisfast.runtime.locks import lock_output
    from irisfast.simulation.demo import write_demo_sets

    check_report_directory(output)
    with lock_output(output):
        descriptions = write_demo_sets(output / "synthetic", output / "real", threads)
        result = audit(output / "synthetic", output / "real", threads=threads)
        print_datasets([result])
        print("\nPlanted in the synthetic set:")
        for finding in result.images:
            if finding.path in descriptions:
                print(f"  {finding.path}, {descriptions[finding.path]}: {finding.status} ({finding.reason})")
        report_audits([result], output)
