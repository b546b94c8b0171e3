"""What MkDocs needs to show the README and the docstrings as they are written."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The README is the home page."""
    readme = (Path(config.docs_dir).parent / "README.md").read_text("utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


class PlainDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        # The API page lists the package in several parts, and each would repeat its docstring.
        pkg.docstring = None

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Outside code spans, a star is that of ρ* or f*, and does not start emphasis."""
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"(`[^`]*`)|\*", lambda found: found[1] or r"\*", obj.docstring.value
            )
