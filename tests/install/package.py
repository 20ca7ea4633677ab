"""Uses the installed Python package from empty projects, on the fake driver. See try-wheel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

BIN = Path(sys.executable).parent
RACE = "The CPU reads the target of a download"
WORK = """
from driver import *
start()
def read(wait=False):
    on, host = stream(), pinned()
    down(host, device(), on)
    if wait:
        sync(on)
    host[0]
    sync(on)
"""
HEAD = "import os, socket, subprocess, sys, pytest\nfrom work import read\n"
TESTS = """
def test_one(): read()
def test_clean(): read(wait=True)
class TestGroup:
    @pytest.mark.parametrize("name", ["a b", "c"])
    def test_two(self, name): read()
def test_no_cuda(): pass
"""
RACY = {"test_one", "test_two[a b]", "test_two[c]"}
CELL = """from work import *
on, host = stream(), pinned()
down(host, device(), on)
seen = host[0]  # too early
sync(on)"""
CLEAN_CELL = "read(wait=True)"


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copy(Path(__file__).parents[1] / "check/driver.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("work.py").write_text(WORK)
    write_tests(TESTS)


def write_tests(text: str) -> None:
    Path("test_it.py").write_text(HEAD + text)


def run(program: str, *words: str, status: int, **variables: str) -> str:
    variables |= {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"], "HOME": os.getcwd()}
    done = subprocess.run(
        [BIN / program, *words],
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def failures(*words: str) -> dict[str, str]:
    """Each failed test's name and text."""
    run("pytest", "--inflight", "--junitxml=results.xml", *words, status=1)
    return {
        case.attrib["name"]: " ".join((part.text or "").split())
        for case in ElementTree.parse("results.xml").iter("testcase")
        for part in case
        if part.tag in ("failure", "error")
    }


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_each_racy_test_fails_by_its_id(workers: str) -> None:
    failed = failures(workers, "--inflight-out=out")
    assert set(failed) == RACY
    ids = {name: f"test_it.py::{'TestGroup::' * ('two' in name)}{name}" for name in RACY}
    for name, text in failed.items():
        assert text.count(RACE) == 1
        assert f"once, in {ids[name]}." in text
    races = json.loads(Path("out/races.json").read_text())["races"]
    assert sorted(race["test"] for race in races) == sorted(ids.values())
    assert RACE in Path("out/races.html").read_text()


def test_nothing_happens_without_the_option() -> None:
    said = run("pytest", "-q", "--inflight-out=out", status=0, GITHUB_ACTIONS="true")
    assert "5 passed" in said and "inflight" not in said and "::error" not in said
    assert not Path("out").exists()


def test_clean_tests_pass() -> None:
    said = run("python", "-m", "pytest", "--inflight", "-k", "clean", status=0)
    assert "1 passed" in said and "No race found in 1 copy" in said


def test_a_shard_with_no_cuda_passes() -> None:
    Path("test_plain.py").write_text("def test_plain(): pass")
    assert "1 passed" in run("pytest", "--inflight", "test_plain.py", status=0)


def test_suppressions() -> None:
    Path("known").write_text("in test_two\n")
    assert set(failures("--inflight-suppressions", "known")) == {"test_one"}
    Path("known").write_text("work.py*in read\n")
    assert "5 passed" in run("pytest", "--inflight", "--inflight-suppressions=known", status=0)
    assert "cannot read no" in run("pytest", "--inflight", "--inflight-suppressions=no", status=1)


def test_annotations() -> None:
    assert "::error" not in run("pytest", "--inflight", status=1)
    said = run("pytest", "--inflight", status=1, GITHUB_ACTIONS="true")
    assert said.count("\n::error file=work.py,line=9,title=Race") == len(RACY)


def test_no_race_is_hidden_by_how_its_test_runs() -> None:
    write_tests("""
from unittest import mock
@pytest.mark.xfail
def test_xfail(): read(); assert False
@pytest.mark.xfail
def test_xpass(): read()
@pytest.mark.xfail
def test_clean_xfail(): assert False
def test_skip(): read(); pytest.skip()
def test_assert(): read(); assert False, "its own"
def test_child(): subprocess.run([sys.executable, "-c", "import work; work.read()"], check=True)
def test_subtests(subtests):
    with subtests.test(): pass
    read()
@pytest.fixture
def before(): read()
def test_setup(before): pass
@pytest.fixture
def after(): yield; read()
def test_teardown(after): pass
@pytest.fixture
def isolated():
    with mock.patch.dict(os.environ, clear=True), mock.patch("socket.socket", None): yield
def test_isolated(isolated): read()
def test_clean(isolated): read(wait=True)
""")
    failed = failures()
    names = "xfail xpass skip assert child subtests setup teardown isolated".split()
    assert set(failed) == {f"test_{name}" for name in names}
    for name, text in failed.items():
        assert RACE in text and f"test_it.py::{name}." in text
        assert ("the teardown of" in text) == (name == "test_teardown")
    assert "its own" in failed["test_assert"]


def test_a_race_in_no_test_fails_the_run() -> None:
    write_tests("read()\ndef test_plain(): pass")
    said = run("pytest", "--inflight", status=1)
    assert "1 passed" in said and RACE in said


def test_a_conftest_may_change_folder() -> None:
    Path("conftest.py").write_text(
        "import os\nos.makedirs('data', exist_ok=True)\nos.chdir('data')"
    )
    assert "3 failed, 2 passed" in run("pytest", "--inflight", status=1)


def test_a_caller_of_main_runs_once_and_goes_on() -> None:
    code = "import pytest; print('BEGUN'); print('GAVE', int(pytest.main(['--inflight'])))"
    said = run("python", "-c", code, status=0)
    assert said.count("BEGUN") == 1 and "3 failed" in said and said.endswith("GAVE 1\n")


def write_notebook(*sources: str) -> None:
    empty: dict[str, object] = {
        "cell_type": "code",
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    cells = [empty | {"source": source} for source in sources]
    book = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    Path("book.ipynb").write_text(json.dumps(book))


def outputs() -> list[str]:
    cells = json.loads(Path("book.ipynb").read_text())["cells"]
    return ["".join("".join(one["text"]) for one in cell["outputs"]) for cell in cells]


EXECUTE = ("execute", "--inplace", "book.ipynb")


def test_jupyter_shows_a_race_in_its_cell() -> None:
    write_notebook(
        "%load_ext inflight",
        CELL,
        CLEAN_CELL,
        CELL,
        "%reload_ext inflight",
        "%%capture\nread()",
        f"%%inflight_check\n{CELL}",
    )
    # Two kernels in turn, as after a restart.
    run("inflight", "check", "--", str(BIN / "jupyter"), *EXECUTE, "book.ipynb", status=3)
    said = outputs()
    assert [text.count(RACE) for text in said] == [0, 1, 0, 1, 0, 1, 1], said
    assert said[0] == said[2] == said[4] == ""
    assert "5 > seen = host[0]  # too early" in said[6]
    for text in said[1], said[3]:
        assert "4 > seen = host[0]  # too early" in text and "It happened once" in text


def test_the_magic_checks_a_cell_in_a_plain_kernel() -> None:
    Path("known").write_text("cell.py\n")
    write_notebook(
        "%load_ext inflight",
        f"%%inflight_check\n{CELL}",
        f"%%inflight_check\nfrom work import read\n{CLEAN_CELL}",
        f"%%inflight_check --suppressions known\n{CELL}",
    )
    run("jupyter", *EXECUTE, status=0)
    loaded, racy, clean, suppressed = outputs()
    assert "inflight check -- jupyter lab" in loaded
    assert RACE in racy and "at cell.py:5" in racy and "5 > seen = host[0]  # too early" in racy
    assert "No race found" in clean and "No other race found" in suppressed


def test_ipython_shows_a_race_in_its_cell() -> None:
    cells = ["%load_ext inflight", CELL, "print('NEXT')", CLEAN_CELL]
    Path("cells.py").write_text(f"for cell in {cells}: get_ipython().run_cell(cell, True)")
    said = run("inflight", "check", "--", str(BIN / "ipython"), "cells.py", status=3)
    assert "4 > seen = host[0]  # too early" in said.split("NEXT")[0]
