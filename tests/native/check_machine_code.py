"""Inspect the machine code of a build: `python check_machine_code.py BUILD_DIRECTORY [CUOBJDUMP]`.

No function that is compiled for a vector instruction set may be shared with other code. On each CUDA target,
the matching kernels must contain their tensor-core instructions, and no kernel may spill registers.
"""

import re
import subprocess
import sys
from pathlib import Path


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def find_shared_vector_functions(build_directory):
    object_files = list(build_directory.glob("**/csrc/cpu/isa/*.o"))
    if not object_files:
        yield f"{build_directory} contains no object files of csrc/cpu/isa"
    for path in object_files:
        namespace = f"irisfast::cpu::{path.name.split('.')[0]}::"
        for symbol in re.findall(r"^\w+ [WT] (.*)", run_command("nm", "-C", path), re.M):
            if path.name != "portable.cpp.o" and namespace not in symbol:
                yield f"{path.name} exports {symbol}, which is outside {namespace}"


def get_expected_instructions(target):
    """Map a substring of each kernel's mangled name to a pattern that its SASS must contain.

    Blackwell (`target` >= 100) has no 1-bit matrix instructions, and never runs the 1-bit kernel.
    """
    expected = {"match_by_mmaILb1": "IMMA", "encode_padded": r"IDP\.2A"}
    if target < 100:
        expected["match_by_mmaILb0"] = r"BMMA\.168256\.AND\.POPC"
    if target == 90:
        # The pattern matches only an asynchronous product.
        expected["match_by_wgmma"] = r"BGMMA\.64x128x256\.AND\.POPC[^;]*\], R\d+ ;"
    return expected


def find_cuda_errors(build_directory, cuobjdump):
    kernels_by_target = {}
    sass = run_command(cuobjdump, "-sass", build_directory / "libirisfast_cuda.a")
    for section in sass.split("code for sm_")[1:]:
        for kernel in section.split("Function : ")[1:]:
            kernels_by_target.setdefault(int(re.match(r"\d+", section)[0]), {})[kernel.split()[0]] = kernel
    if not kernels_by_target:
        yield "libirisfast_cuda.a contains no kernels"
    for target, kernels in sorted(kernels_by_target.items()):
        print(f"sm_{target}: {len(kernels)} kernels")
        for name_substring, instruction in get_expected_instructions(target).items():
            bodies = [body for name, body in kernels.items() if name_substring in name]
            if not bodies or not all(re.search(instruction, body) for body in bodies):
                yield f"sm_{target}: {name_substring} does not contain {instruction}"
        for name, body in kernels.items():
            if re.search(r"\b(LDL|STL)\b", body) and not (target >= 100 and "match_by_mmaILb0" in name):
                yield f"sm_{target}: {name} spills registers"


if __name__ == "__main__":
    build_directory = Path(sys.argv[1])
    errors = list(find_shared_vector_functions(build_directory))
    if sys.argv[2:]:
        errors += find_cuda_errors(build_directory, sys.argv[2])
    sys.exit("\n".join(errors) or None)
