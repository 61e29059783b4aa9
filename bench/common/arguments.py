"""Command-line parsing for the benchmark scripts."""

import argparse


class _HelpFormatter(argparse.RawDescriptionHelpFormatter, argparse.ArgumentDefaultsHelpFormatter):
    pass


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Create a parser whose `--help` keeps the line breaks of `description` and shows each default."""
    return argparse.ArgumentParser(description=description, formatter_class=_HelpFormatter)


def add_execution_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--threads", type=int, help="number of threads; None uses every core")
