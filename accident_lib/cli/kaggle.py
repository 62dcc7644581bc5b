"""`make data` and `make submit`, through Kaggle's own client. Nothing else in the package uploads."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.cli.invocation import Invocation
from accident_lib.dataset import find_dataset
from accident_lib.errors import RunError, unknown
from accident_lib.files import SUBMISSION
from accident_lib.predictions import COLUMNS, check_submission, read_summary, table_in
from accident_lib.tables import read_answers

COMPETITION, LABELLED = "accident", "picekl/accident"
PAGES = {"competition": f"competitions/{COMPETITION}/rules", "labelled": f"datasets/{LABELLED}"}
CREDENTIALS = "Make a token at https://www.kaggle.com/settings and set KAGGLE_API_TOKEN, or run `kaggle auth login`."


@contextmanager
def kaggle(page: str) -> Iterator[Any]:
    """The client, with its failures explained. Its own messages can hold signed URLs, so they are not repeated."""
    try:
        with redirect_stdout(StringIO()):  # its advice is about its own command line
            from kaggle import KaggleApi

            client = KaggleApi()
            client.authenticate()
        yield client
    except SystemExit:
        raise RunError(f"No Kaggle credentials were found. {CREDENTIALS}") from None
    except OSError as error:  # the errors of `requests` are OSErrors
        if not hasattr(error, "response"):
            raise
        if error.response is None:
            raise RunError(f"Cannot reach Kaggle ({type(error).__name__}). Check the network.") from None
        status = error.response.status_code
        fixes = {
            401: f"It refused the credentials. {CREDENTIALS}",
            403: f"Accept the rules at https://www.kaggle.com/{page}.",
        }
        raise RunError(f"Kaggle answered {status}. {fixes.get(status, error.response.text[:300])}") from None


def data(given: Invocation) -> None:
    name = given.text("DATASET", "competition")
    if name not in PAGES:
        raise unknown("DATASET", name, PAGES)
    folder = settings.resolve(given.text("DATA", f"data/{name}"))
    if folder.exists() and any(folder.iterdir()):
        print(f"{folder} is not empty, so nothing is downloaded. Remove it to download again.")
        return
    partial = folder.with_name(f".{folder.name}.partial")  # the client resumes a download that it finds here
    with kaggle(PAGES[name]) as client:
        if name == "competition":
            client.competition_download_files(COMPETITION, str(partial), quiet=False)
        else:
            client.dataset_download_files(LABELLED, str(partial), quiet=False)
    shutil.unpack_archive(partial / "accident.zip", partial / "unpacked")
    (partial / "unpacked").replace(folder)
    shutil.rmtree(partial)
    print(f"Ready: make submission DATA={folder}")


def submit(given: Invocation) -> None:
    preset = given.text("PRESET", "motion")
    file = table_in(settings.resolve(given.text("PRED") or given.out(preset) / SUBMISSION))
    metadata = settings.resolve(given.text("METADATA") or given.text("DATA", "data/competition"))
    if not metadata.exists():
        raise RunError(
            f"{metadata} does not exist. Set METADATA to the competition's test_metadata.csv, or run `make data`."
        )
    dataset, table = find_dataset(metadata), read_answers(file)
    check_submission(table, {path: float(row.get("duration") or 0) for path, row in dataset.entries()})
    for note in read_summary(file).get("notes", []):
        print(f"Note: {note}")
    with tempfile.TemporaryDirectory() as folder, kaggle(PAGES["competition"]) as client:
        clean = Path(folder, SUBMISSION)  # as Kaggle wants it, however the file was saved
        table.loc[dataset.rows.index].assign(path=dataset.rows.index)[COLUMNS].to_csv(clean, index=False)
        response = client.competition_submit(str(clean), given.text("MESSAGE", file.parent.name), COMPETITION)
        if response.message == client.COMPETITION_SUBMIT_UPLOAD_FAILED_MESSAGE:  # it returns this rather than raising
            raise RunError("The upload failed, and nothing was submitted. Try again.")
    print(f"Submitted {len(table)} clips from {file}. Kaggle says: {response.message}")
