"""Measures time and memory. Run it on an otherwise idle machine.

python -m benchmarks.speed CORPUS MODEL [PART...]
"""

import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.arguments import create_parser, parse_parts, run_main
from benchmarks.speed.timing import Figures


def load_parts() -> dict[str, Callable[[Path, Path], Figures]]:
    """A part is a module of this package that defines `measure_figures(corpus, model)`."""
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = {name: import_module(f"{__package__}.{name}") for name in names if name != "__main__"}
    return {name: m.measure_figures for name, m in modules.items() if hasattr(m, "measure_figures")}


def main(parts: Mapping[str, Callable[[Path, Path], Figures]]) -> None:
    options = parse_parts(create_parser(__doc__), parts)
    for part in options.parts:
        for label, figure in parts[part](options.corpus, options.model).items():
            print(f"{label:72} {figure:9.3f}", flush=True)


if __name__ == "__main__":
    run_main(partial(main, load_parts()))
