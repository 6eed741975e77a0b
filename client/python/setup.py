"""Builds the extension, and a libweft.so.0 beside it so that a wheel needs nothing installed.

The loader keeps one library of that name in a process, whichever comes first. So C code that links
an installed libweft still shares one copy with Python.
"""

import os
import re
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

LIBRARY = "libweft.so.0"
CARRIED = Path("libweft")  # where a source archive has the files from above this folder
TOP = CARRIED if CARRIED.exists() else Path("../..")
FLAGS = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-fvisibility=hidden"]


def files(folder: Path, *patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in folder.glob(pattern))


def library_sources() -> list[str]:
    listing = (TOP / "client/local.am").read_text().replace("\\\n", " ")
    names = re.findall(r"^client_libweft_la_SOURCES \+?=(.*)", listing, re.MULTILINE)
    return [str((TOP / name).resolve()) for name in " ".join(names).split() if name.endswith(".c")]


class BuildExtension(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Any) -> None:
        library = Path(self.get_ext_fullpath(extension.name)).with_name(LIBRARY)
        objects = self.compiler.compile(
            library_sources(), self.build_temp, include_dirs=extension.include_dirs,
            extra_postargs=FLAGS,
        )
        self.compiler.link_shared_object(
            objects, str(library), libraries=["dl", "pthread"],
            extra_postargs=[
                f"-Wl,-soname,{LIBRARY},-z,now,-z,nodelete,-Bsymbolic-functions",
                f"-Wl,--version-script={TOP}/client/libweft.map",
            ],
        )
        extension.extra_objects = [str(library)]
        super().build_extension(extension)

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        self.copy_file(os.path.join(self.build_lib, "weft", LIBRARY), "weft")


class SourceArchive(sdist):  # type: ignore[misc]
    def make_release_tree(self, base: str, names: list[str]) -> None:
        super().make_release_tree(base, names + files(Path("src"), "*.h"))
        library = ("configure.ac", "include/*.h", "client/*.[ch]", "client/*.map", "client/*.am")
        for name in files(TOP, *library):
            copy = base / CARRIED / Path(name).relative_to(TOP)
            self.mkpath(str(copy.parent))
            self.copy_file(name, str(copy))


setup(
    version=re.findall(r"AC_INIT\(\[weft\], \[(.*?)\]", (TOP / "configure.ac").read_text())[0],
    ext_modules=[
        Extension(
            "weft._weft",
            files(Path("src"), "*.c"),
            include_dirs=[str(TOP / "include")],
            extra_compile_args=[*FLAGS, "-fno-plt"],
            extra_link_args=["-Wl,--enable-new-dtags,-rpath,$ORIGIN"],
        )
    ],
    cmdclass={"build_ext": BuildExtension, "sdist": SourceArchive},
    options={"build_ext": {"force": True}},
)
