"""`irisfast info`."""

import json
from typing import Annotated

import typer


def command(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the version, the instruction set in use, and the CUDA GPUs."""
    from irisfast import __version__, _core
    from irisfast.runtime.resources import count_available_cores

    gpu_count, reason = _core.count_devices()
    gpu_names = [_core.get_device_name(index) for index in range(gpu_count)]
    supported_isas = _core.list_supported_isas()
    info = {
        "version": __version__,
        "isa": _core.get_isa(),
        "supported_isas": supported_isas,
        "threads": count_available_cores(),
        "cuda_built": _core.cuda_built,
        "devices": ["cpu", *(f"cuda:{index}" for index in range(gpu_count))],
        "cards": gpu_names,  # the key of version 0.1.0
    }
    if as_json:
        print(json.dumps(info, indent=2))
        return
    print(f"irisfast {__version__}")
    print(f"CPU: {info['threads']} threads, {info['isa']} (supported: {', '.join(supported_isas)})")
    print(f"CUDA: {', '.join(gpu_names) or reason}")
