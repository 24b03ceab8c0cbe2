#!/usr/bin/env python3
"""Check that imports in src point one way, and that few files see the whole `Config`.

A path counts as an import of the file that defines the item, through any re-exports.
So `mod` and `pub use` import nothing, and neither do comments or tests.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
CONFIG_LIMIT = 25

Module = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
TESTS = re.compile(
    r"^#\[cfg\(test\)\]\n(?:pub )?mod \w+ \{.*?^\}", re.MULTILINE | re.DOTALL
)
USE = re.compile(r"\buse ([^;]+);")
DECLARED = re.compile(r"\b(use|mod) [^;]+;|\bpub\(in [\w:]+\)")


def paths(tree: str) -> Iterator[tuple[str, Module]]:
    """Each name that a `use` brings in, with its path."""
    if group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (group[1] + it.strip() for it in group[2].split(",") if it.strip())
        yield from paths(tree.replace(group[0], ",".join(items), 1))
        return
    for item in tree.split(","):
        path, _, alias = item.strip().partition(" as ")
        parts = tuple(path.removesuffix("::self").split("::"))
        yield alias or parts[-1], parts


class Crate:
    def __init__(self) -> None:
        self.files: dict[Module, Path] = {}
        self.names: dict[Module, dict[str, Module]] = {}
        self.used: dict[Module, set[Module]] = {}
        for file in sorted(SOURCE.rglob("*.rs")):
            parts = file.relative_to(SOURCE).with_suffix("").parts
            if "tests" in parts:
                continue
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            code = TESTS.sub("", NOT_CODE.sub("", file.read_text()))
            names = dict(named for tree in USE.findall(code) for named in paths(tree))
            mentions = re.findall(r"(?<![\w.:])\w+(?:::\w+)*", DECLARED.sub("", code))
            used = {tuple(mention.split("::")) for mention in mentions}
            self.files[module], self.names[module] = file, names
            self.used[module] = {it for it in used if it[1:] or it[0] in names}

    def home(self, module: Module, path: Module) -> Module:
        """The module that defines what `path` means in `module`."""
        if not path:
            return module
        first, rest = path[0], path[1:]
        steps = {"crate": (), "super": module[:-1], "self": module}
        place = steps.get(first, (*module, first))
        imported = self.names[module].get(first, (first,))
        if place in self.files:
            return self.home(place, rest)
        return module if imported[0] == first else self.home(module, imported + rest)


def faults() -> Iterator[str]:
    crate = Crate()
    imports = {
        (module, crate.home(module, path))
        for module, used in crate.used.items()
        for path in used
    }
    order = re.findall(
        r"^(?:pub )?mod (\w+);", crate.files[()].read_text(), re.MULTILINE
    )
    rank: dict[Module, int] = {(name,): at for at, name in enumerate(order)}
    for user, home in sorted(imports):
        a, b = (crate.files[it].relative_to(SOURCE.parent) for it in (user, home))
        if user < home and (home, user) in imports:
            yield f"{a} and {b} import each other"
        if rank.get(user[:1], len(rank)) < rank.get(home[:1], 0):
            yield f"{a} imports {b}, whose folder comes later in lib.rs"
    files = (it for it in SOURCE.rglob("*.rs") if SOURCE / "config" not in it.parents)
    seen = sum(bool(re.search(r"\bConfig\b", it.read_text())) for it in files)
    if seen >= CONFIG_LIMIT:
        yield f"{seen} files outside config/ see `Config`; the most is {CONFIG_LIMIT - 1}"


if __name__ == "__main__":
    found = list(faults())
    print("\n".join(found) or "imports point one way")
    sys.exit(bool(found))
