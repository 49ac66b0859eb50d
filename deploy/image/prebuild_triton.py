"""Compiles Triton's launcher ahead of time, so that the image needs no C compiler.

    prebuild_triton.py FOLDER STUB

Triton makes GPU code with tools of its own, but on first use it asks $CC for one C module, which
loads and launches that code. FOLDER gets the module, and a `cc` that hands it over. STUB gets a
libcuda.so.1 that does nothing, to link against and to try the result on a machine with no driver.
"""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path


def prebuild(backend: Path, folder: Path, stub: Path) -> None:
    if (backend / "driver.py").read_text().count("compile_module_from_src(") != 1:
        sys.exit("this Triton compiles more than one C module at run time; it must be 3.7")
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("triton-cc"), folder / "cc")
    source = shutil.copy(backend / "driver.c", folder / "launcher.c")
    includes = [f"-I{backend / 'include'}", f"-I{sysconfig.get_path('include')}"]
    module = folder / "launcher.so"

    _link(module, source, *includes)  # once without the driver, to learn what it calls there
    symbols = subprocess.check_output(["nm", "-Duj", module], text=True).split()
    functions = (f"int {name}(void) {{ return 0; }}\n" for name in symbols if name[:2] == "cu")
    (stub / "cuda.c").write_text("".join(functions))
    _link(stub / "libcuda.so.1", stub / "cuda.c", "-Wl,-soname,libcuda.so.1")
    _link(module, source, *includes, stub / "libcuda.so.1")


def _link(library: Path, *arguments: str | Path) -> None:
    subprocess.run(["gcc", "-O3", "-shared", "-fPIC", "-o", library, *arguments], check=True)


if __name__ == "__main__":
    folder, stub = map(Path, sys.argv[1:])
    stub.mkdir()
    if (triton := importlib.util.find_spec("triton")) and triton.origin:  # not with a CPU torch
        prebuild(Path(triton.origin).parent / "backends/nvidia", folder, stub)
