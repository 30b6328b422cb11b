"""The command line, and the sizes of a smoke, a default and a long run."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from .keys import KEY_TYPES

MIN_ROWS = 10_000

# Less than this and the server itself would not fit.
MIN_MEMORY_MB = 96

# These run only when they are named.
SPECIAL_PARTS = ("steady", "beyond", "techniques")

PRESETS = {
    "smoke": "--rows 20k --headline-rows 20k --sizes 10k,20k --clients 2 --rounds 1 "
    "--seconds 1 --timeline 2 --keys bigint --leaves 10k --large-rows 20k --period 1",
    "default": "--rows 1M --headline-rows 5M --sizes 1M,10M --clients 1,8,64 --rounds 3 "
    "--seconds 1 --timeline 12 --keys bigint --large-rows 60M --period 120",
    "long": "--rows 10M --headline-rows 5M --sizes 1M,10M,100M --clients 1,2,4,8,16,32,64 "
    f"--rounds 9 --seconds 10 --timeline 300 --keys {','.join(KEY_TYPES)} "
    "--leaves 3900k --large-rows 60M --period 900",
}


@dataclass(frozen=True)
class Options:
    parts: list[str]
    rows: int
    headline_rows: int
    large_rows: int
    sizes: list[int]
    leaves: list[int]
    clients: list[int]
    rounds: int
    seconds: int
    timeline: int
    period: int
    keys: list[str]
    techniques: list[str]
    grown: bool
    skip_btree: bool
    tablespace: Path | None
    memory: int | None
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
        description="Measure pmbtree beside btree.  The default run takes about 15 minutes.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="parts:\n"
        + "".join(f"  {name:12}{title}\n" for name, title in parts.items())
        + "\npresets:\n"
        + "".join(f"  {name:12}{flags}\n" for name, flags in PRESETS.items()),
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"default: all but {', '.join(SPECIAL_PARTS)}")
    add("--preset", choices=PRESETS, default="default", help="values for the next eleven options")
    add("--rows", type=count, metavar="N", help="keys loaded for most parts")
    add("--headline-rows", type=count, metavar="N", help="keys loaded for headline")
    add("--large-rows", type=count, metavar="N", help="keys loaded for steady and beyond")
    add("--sizes", type=counts, metavar="N,...", help="keys for scale, restart and pressure")
    add(
        "--leaves",
        type=counts,
        default=[],
        metavar="N,...",
        help="further sizes for restart, in leaves of 4 kB; a billion keys have 3900k",
    )
    add("--clients", type=counts, metavar="N,...", help="numbers of pgbench clients")
    add("--rounds", type=count, metavar="N", help="samples behind each median")
    add("--seconds", type=count, metavar="N", help="length of one pgbench run")
    add("--timeline", type=count, metavar="N", help="seconds of a run for latency and log")
    add("--period", type=count, metavar="N", help="most seconds of inserts for steady and beyond")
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
        "--memory",
        type=int,
        metavar="MB",
        help="what beyond leaves the server; without --cgroup it occupies the rest of the machine",
    )
    add(
        "--cgroup",
        type=directory,
        metavar="DIR",
        help="an empty memory cgroup, in which pressure and beyond limit the server",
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
    usual = [part for part in parts if part not in SPECIAL_PARTS]
    options = Options(**{**values, "parts": values["parts"] or usual})

    for part in set(options.parts) - set(parts):
        parser.error(f"no part is named {part}")
    if "techniques" in options.parts and len(options.parts) > 1:
        parser.error("techniques needs a build of its own, so run it alone")
    for key in set(options.keys) - set(KEY_TYPES):
        parser.error(f"no key type is named {key}")
    for technique in set(options.techniques) - set(techniques):
        parser.error(f"no technique is named {technique}")
    tables = (options.rows, options.headline_rows, options.large_rows)
    if min(*tables, *options.sizes, *options.leaves) < MIN_ROWS:
        parser.error(f"a table needs at least {MIN_ROWS} keys")
    if "beyond" in options.parts and (options.memory or 0) < MIN_MEMORY_MB:
        parser.error(f"beyond needs --memory, of at least {MIN_MEMORY_MB} MB")
    if options.cgroup and not (options.cgroup / "cgroup.procs").exists():
        parser.error(f"{options.cgroup} is not a cgroup")
    return options
