"""What a result's key sees."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from footage import clock

from accident_lib.cache import cached
from accident_lib.clips import load_clip
from accident_lib.runtime import sources
from accident_lib.workers import in_worker

IMPORTS = "import dataclasses, enum, functools, numpy as np, pandas as pd\n"
# In each, `?` stands for 2 and then for 3.
ORDINARY_PYTHON = {
    "a parameter, through a helper": "alpha = ?\ndef helper(): return alpha\ndef recipe(): return helper()",
    "a cached helper": "@functools.cache\ndef helper(): return ?\ndef recipe(): return helper()",
    "a recursive cached helper": "@functools.cache\ndef f(n): return n and ? + f(n - 1)\ndef recipe(): return f(1)",
    "a vectorised helper": "@np.vectorize\ndef helper(x): return x * ?\nhelper(1)\ndef recipe(): return int(helper(1))",
    "a class attribute": "class Config: reach = ?\ndef recipe(): return Config.reach",
    "an inherited attribute": "class A: reach = ?\nclass B(A): pass\nb = B()\ndef recipe(): return b.reach",
    "a static method": "class A:\n @staticmethod\n def f(): return ?\ndef recipe(): return A.f()",
    "a property": "class A:\n @property\n def p(self): return ?\ndef recipe(): return A().p",
    "a dataclass's default": "@dataclasses.dataclass\nclass A: reach: int = ?\ndef recipe(): return A().reach",
    "an enum": "class A(enum.Enum): REACH = ?\ndef recipe(): return A.REACH.value",
    "an array's shape": "ones = np.ones((?, 6 // ?))\ndef recipe(): return len(ones)",
    "a table": "table = pd.DataFrame({'a': ['x'], 'b': [?]})\ndef recipe(): return int(table.b[0])",
    "a partial": "helper = functools.partial(abs, ?)\ndef recipe(): return helper()",
    "a default argument": "def recipe(reach=?): return reach",
    "a function's attribute": "def helper(): pass\nhelper.reach = ?\ndef recipe(): return helper.reach",
}


def notebook_function(source, **variables):
    exec(IMPORTS + source, variables := variables | {"__name__": "__main__"})
    return variables["recipe"]


@pytest.mark.parametrize("name", ORDINARY_PYTHON)
@pytest.mark.filterwarnings("error:Results are not cached")
def test_b3_an_edit_to_ordinary_python_is_another_result(name):
    recipes = [notebook_function(ORDINARY_PYTHON[name].replace("?", value)) for value in "23"]
    assert [cached(recipe) for recipe in recipes] == [2, 3]
    assert [cached(in_worker, recipe) for recipe in recipes] == [2, 3]


def test_the_same_code_is_computed_once_whatever_else_the_notebook_holds():
    source = "import time\nclass A: pass\ndef recipe(): return A and time.time_ns()"
    assert cached(notebook_function(source, unused=1)) == cached(notebook_function(source, unused=2))


def test_a_file_that_a_parameter_names_counts(tmp_path):
    recipe = notebook_function("def recipe(): return open(file).read()", file=str(tmp_path / "a.txt"))
    for text in ("first", "other"):
        (tmp_path / "a.txt").write_text(text)
        assert cached(recipe) == text


def test_what_cannot_be_described_is_not_cached():
    recipe = notebook_function("import time\ndef recipe(): return lock and time.time_ns()", lock=threading.Lock())
    with pytest.warns(UserWarning, match="not cached, as they depend on a lock"):
        assert cached(recipe) != cached(recipe)


def test_a_moved_clip_keeps_its_results(tmp_path):
    recipe = notebook_function("import time\ndef recipe(clip): return time.time_ns()")
    first = cached(recipe, load_clip(clock(tmp_path / "one/a.mp4", 1)))
    (tmp_path / "one").rename(tmp_path / "two")
    assert cached(recipe, load_clip(tmp_path / "two/a.mp4")) == first


def test_imports_are_followed_into_packages():
    found = sources.dependencies(sources.imports_in("from accident_lib.motion import cues"))
    assert {"accident_lib.motion.cues", "accident_lib.motion.tracker", "accident_lib.video"} <= found.sources.keys()
    assert "accident_lib.plots" not in found.sources and {"av", "numpy"} <= found.packages


def test_threads_can_read_imports_at_once():
    source = (sources.PACKAGE / "cache.py").read_text()

    def at_depth(depth):
        return at_depth(depth - 1) if depth else sources.imports_in(source)

    gc.callbacks.append(lambda *_: time.sleep(0))  # lets another thread in, in the middle of a parse
    try:
        with ThreadPoolExecutor(4) as threads:
            found = list(threads.map(at_depth, range(100)))
    finally:
        gc.callbacks.pop()
    assert all("accident_lib.files" in each for each in found)
