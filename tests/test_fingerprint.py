import gc
import time
from concurrent.futures import ThreadPoolExecutor

from accident_lib.fingerprint import PACKAGE, fingerprint, library_imports


def notebook_function(source, **variables):
    exec(source, variables := variables | {"__name__": "__main__"})
    return variables["recipe"]


def test_a_recipe_counts_with_the_parameters_and_functions_that_it_uses():
    source = "def helper(): return alpha\ndef recipe(): return helper()"
    first = fingerprint(notebook_function(source, alpha=1, unused=1))
    assert fingerprint(notebook_function(source, alpha=1, unused=2)) == first
    assert fingerprint(notebook_function(source, alpha=2)) != first
    assert fingerprint(notebook_function(source.replace("alpha", "-alpha"), alpha=1)) != first


def test_threads_can_read_imports_at_once():
    source = (PACKAGE / "cache.py").read_text()

    def at_depth(depth):
        return at_depth(depth - 1) if depth else library_imports(source)

    gc.callbacks.append(lambda *_: time.sleep(0))  # lets another thread in, in the middle of a parse
    try:
        with ThreadPoolExecutor(4) as threads:
            found = list(threads.map(at_depth, range(100)))
    finally:
        gc.callbacks.pop()
    assert found == [{"settings", "errors", "files", "fingerprint"}] * 100
