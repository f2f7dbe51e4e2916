"""Fails if the modules of a library or a program import each other in a circle.

A file depends on the file that defines each item that it imports or names, however the item is
re-exported. `mod`, `pub use`, doc links and test code make no dependency. Nor does a call of an
inherent method, since only the compiler knows the receiver's type. The rules are:

  1. The files of a crate, parents and children alike, depend on each other in no circle.
  2. Nor do sibling modules, each taken with all the modules inside it.
  3. An inherent impl stays within the directory module that defines its type.

The exit status is 1 if a rule is broken, and 2 if a crate cannot be read.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from .rules import breaches
from .source import Unreadable, read_crate


def crate_roots(directory: Path) -> list[Path]:
    """Returns the root file of each target, tests aside, of a package or a whole workspace."""
    manifest = directory.resolve() / "Cargo.toml"
    command = ["cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path"]
    try:
        cargo = subprocess.run([*command, manifest], stdout=subprocess.PIPE, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unreadable(f"cargo cannot list the crates of {directory}: {error}") from error
    packages = json.loads(cargo.stdout)["packages"]
    named = [package for package in packages if Path(package["manifest_path"]) == manifest]
    targets = [target for package in named or packages for target in package["targets"]]
    return [Path(target["src_path"]) for target in targets if target["kind"] != ["test"]]


def main() -> int:
    parser = argparse.ArgumentParser(
        "check-imports", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "directories",
        metavar="CRATE_DIR",
        nargs="*",
        type=Path,
        default=[Path(__file__).parents[2]],
        help="the directory of a package or a workspace (default: barelog's workspace)",
    )
    try:
        directories = parser.parse_args().directories
        crates = [read_crate(root) for directory in directories for root in crate_roots(directory)]
    except Unreadable as error:
        print(f"check-imports: {error}", file=sys.stderr)
        return 2
    reports = [report for crate in crates for report in breaches(crate)]
    for report in reports:
        print(report)
    circles = sum(report.startswith("circle") for report in reports)
    print(
        f"check-imports: crates: {len(crates)}, files: {sum(len(c.files) for c in crates)},"
        f" circles: {circles}, misplaced impls: {len(reports) - circles}"
    )
    return 1 if reports else 0


sys.exit(main())
