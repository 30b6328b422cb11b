"""The cluster that bench/run started, found through PGDATA, PGHOST and PGUSER."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

END_OF_RESULT = "-- end of result"


class BenchError(Exception):
    """A step failed, or would not have measured what it claims to."""


@dataclass(frozen=True)
class Usage:
    """What all the server's processes have spent, those that exited included."""

    cpu_seconds: float
    bytes_read: int
    bytes_written: int


class Session:
    """A connection that stays open, so that no timing includes its first touches."""

    def __init__(self, psql: Path) -> None:
        self._psql = subprocess.Popen(
            [psql, "-XAtq", "--set=ON_ERROR_STOP=1"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def sql(self, statements: str) -> str:
        assert self._psql.stdin and self._psql.stdout
        print(f"{statements};\n\\echo {END_OF_RESULT}", file=self._psql.stdin, flush=True)
        lines: list[str] = []
        for line in self._psql.stdout:
            if line.rstrip() == END_OF_RESULT:
                return "".join(lines).strip()
            lines.append(line)
        raise BenchError(f"{''.join(lines)}in: {statements}")

    def close(self) -> None:
        self._psql.kill()
        self._psql.communicate()


class Server:
    def __init__(self, programs: Path, tablespace_parent: Path | None) -> None:
        self.programs = programs
        self.environment: dict[str, str] = {}
        self.data = Path(os.environ["PGDATA"])
        self.home = self.data.parent
        self.tablespace: Path | None = None
        self._tablespace_parent = tablespace_parent
        self._session: Session | None = None

    def __enter__(self) -> Server:
        if self._tablespace_parent:
            self.tablespace = Path(tempfile.mkdtemp(prefix="pmbtree.", dir=self._tablespace_parent))
            os.chown(self.tablespace, self.data.stat().st_uid, -1)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BenchError):
            self.stop("immediate")
        if self.tablespace:
            shutil.rmtree(self.tablespace)

    def sql(self, statements: str) -> str:
        self._session = self._session or Session(self.programs / "psql")
        return self._session.sql(statements)

    def start(self, settings: dict[str, str], cgroup: Path | None = None) -> None:
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        (self.data / "postgresql.auto.conf").write_text("".join(lines))
        self._pg_ctl(["start", "--log", str(self.home / "server.log")], cgroup)

    def stop(self, mode: str = "fast") -> None:
        if self._session:
            self._session.close()
            self._session = None
        self._pg_ctl(["stop", "--mode", mode])

    def _pg_ctl(self, arguments: list[str], cgroup: Path | None = None) -> None:
        command = [str(self.programs / "pg_ctl"), "--timeout=3600", *arguments]
        if os.geteuid() == 0:
            owner = self.data.stat()
            command[:0] = [
                "setpriv",
                f"--reuid={owner.st_uid}",
                f"--regid={owner.st_gid}",
                "--clear-groups",
            ]
        if cgroup:
            command[:0] = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup)]
        done = subprocess.run(
            command,
            cwd=self.home,
            env={**os.environ, **self.environment},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise BenchError(done.stderr + (self.home / "server.log").read_text()[-2000:])

    def usage(self) -> Usage:
        postmaster = (self.data / "postmaster.pid").read_text().split()[0]
        ticks = read = written = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                # The fields of proc(5), from the third on.
                fields = (process / "stat").read_text(errors="replace").rpartition(")")[2].split()
                if postmaster in (process.name, fields[1]):
                    ticks += sum(map(int, fields[11:15]))
                    io = (process / "io").read_text()
                    read += int(re.findall(r"^read_bytes: (\d+)", io, re.MULTILINE)[0])
                    written += int(re.findall(r"^write_bytes: (\d+)", io, re.MULTILINE)[0])
        return Usage(ticks / os.sysconf("SC_CLK_TCK"), read, written)

    def roots(self) -> list[Path]:
        return [self.data, *filter(None, [self.tablespace])]

    def files(self) -> Iterator[Path]:
        for root in self.roots():
            for directory, _, names in os.walk(root):
                yield from (Path(directory, name) for name in names)

    def sync_files(self) -> None:
        for path in self.files():
            # The server may be running.
            with suppress(FileNotFoundError), path.open("rb") as file:
                os.fdatasync(file.fileno())

    def evict_files(self) -> None:
        """Drop all of a stopped server's files from the page cache."""
        evict(self.files())

    def evict_relation(self, relative_path: str) -> None:
        """The same for every fork and segment of one relation."""
        main = self.data / relative_path
        evict([main, *main.parent.glob(f"{main.name}[._]*")])


def evict(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            # Dirty pages would stay.
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
