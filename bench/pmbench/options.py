"""The command line, and the sizes of a smoke, a default and a long run."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from .keys import KEY_TYPES

MIN_ROWS = 10_000

PRESETS = {
    "smoke": "--rows 20k --headline-rows 20k --sizes 10k,20k --clients 2 --rounds 1 "
    "--seconds 1 --timeline 2 --keys bigint",
    "default": "--rows 1M --headline-rows 5M --sizes 1M,10M --clients 1,8,64 --rounds 3 "
    "--seconds 1 --timeline 12 --keys bigint",
    "long": "--rows 10M --headline-rows 5M --sizes 1M,10M,100M --clients 1,2,4,8,16,32,64 "
    f"--rounds 9 --seconds 10 --timeline 300 --keys {','.join(KEY_TYPES)}",
}


@dataclass(frozen=True)
class Options:
    parts: list[str]
    rows: int
    headline_rows: int
    sizes: list[int]
    clients: list[int]
    rounds: int
    seconds: int
    timeline: int
    keys: list[str]
    techniques: list[str]
    grown: bool
    skip_btree: bool
    tablespace: Path | None
    cgroup: Path | None
    output: Path
    programs: Path | None


def count(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)([kM]?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count such as 8, 20k or 5M")
    return int(match[1]) * {"": 1, "k": 1000, "M": 1_000_000}[match[2]]


def counts(text: str) -> list[int]:
    return sorted({count(item) for item in text.split(",")})


def directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).resolve()


def make_parser(parts: dict[str, str], techniques: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measure pmbtree beside btree.  The default run takes about ten minutes.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="parts:\n"
        + "".join(f"  {name:12}{title}\n" for name, title in parts.items())
        + "\npresets:\n"
        + "".join(f"  {name:12}{flags}\n" for name, flags in PRESETS.items()),
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="what to run (default: all but techniques)")
    add("--preset", choices=PRESETS, default="default", help="values for the next eight options")
    add("--rows", type=count, metavar="N", help="keys loaded for most parts")
    add("--headline-rows", type=count, metavar="N", help="keys loaded for headline")
    add("--sizes", type=counts, metavar="N,...", help="keys for scale; pressure uses the largest")
    add("--clients", type=counts, metavar="N,...", help="numbers of pgbench clients")
    add("--rounds", type=count, metavar="N", help="samples behind each median")
    add("--seconds", type=count, metavar="N", help="length of one pgbench run")
    add("--timeline", type=count, metavar="N", help="seconds of a run for latency and log")
    add(
        "--keys",
        type=lambda text: text.split(","),
        metavar="TYPE,...",
        help=f"key types for headline: {', '.join(KEY_TYPES)}",
    )
    add(
        "--techniques",
        type=lambda text: text.split(","),
        default=techniques,
        metavar="NAME,...",
        help=f"those that techniques measures: {', '.join(techniques)}",
    )
    add("--grown", action="store_true", help="in scale, fill the index by inserts, not by a build")
    add("--skip-btree", action="store_true", help="in scale, measure only pmbtree")
    add(
        "--tablespace",
        type=directory,
        metavar="DIR",
        help="keep both kinds of index under DIR, such as a DAX mount",
    )
    add(
        "--cgroup",
        type=directory,
        metavar="DIR",
        help="an empty memory cgroup, in which pressure limits the server to half the index",
    )
    add(
        "--output",
        type=Path,
        default=Path("bench-results"),
        metavar="DIR",
        help="where the results go (default: %(default)s)",
    )
    # bench/run leaves this out when it only wants the options checked.
    add("--programs", type=Path, help=argparse.SUPPRESS)
    return parser


def parse_options(parts: dict[str, str], techniques: list[str]) -> Options:
    parser = make_parser(parts, techniques)
    preset = parser.parse_args(PRESETS[parser.parse_intermixed_args().preset].split())
    del preset.parts
    values = vars(parser.parse_intermixed_args(namespace=preset))
    del values["preset"]
    usual = [part for part in parts if part != "techniques"]
    options = Options(**{**values, "parts": values["parts"] or usual})

    for part in set(options.parts) - set(parts):
        parser.error(f"no part is named {part}")
    if "techniques" in options.parts and len(options.parts) > 1:
        parser.error("techniques needs a build of its own, so run it alone")
    for key in set(options.keys) - set(KEY_TYPES):
        parser.error(f"no key type is named {key}")
    for technique in set(options.techniques) - set(techniques):
        parser.error(f"no technique is named {technique}")
    if min(options.rows, options.headline_rows, *options.sizes) < MIN_ROWS:
        parser.error(f"a table needs at least {MIN_ROWS} keys")
    if options.cgroup and not (options.cgroup / "cgroup.procs").exists():
        parser.error(f"{options.cgroup} is not a cgroup")
    return options
