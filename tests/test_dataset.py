import pytest

from accident_lib.dataset import find_dataset
from accident_lib.errors import RunError


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def paths(*arguments):
    return list(find_dataset(*arguments).rows["path"])


def test_the_competition_and_its_synthetic_split(tmp_path):
    lay_out(
        tmp_path, {"test_metadata.csv": "path\nvideos/a.mp4", "sim_dataset/labels.csv": "rgb_path\nvideos/single/s.mp4"}
    )
    assert paths(tmp_path) == ["videos/a.mp4"]
    for dataset in (find_dataset(tmp_path, "synthetic"), find_dataset(tmp_path / "sim_dataset")):
        assert [dataset.file(path) for path in dataset.rows["path"]] == [tmp_path / "sim_dataset/videos/single/s.mp4"]


def test_the_labelled_dataset_has_splits_and_passes_on_no_label(tmp_path):
    table = (
        "path,type,accident_time,weather,split_in_distribution\nvideos/a.mp4,single,?,rain,train\nvideos/b.mp4,,,,Test"
    )
    lay_out(tmp_path, {"metadata-real.csv": table, "real_videos/a.mp4": ""})
    assert find_dataset(tmp_path, "train").entries() == [("videos/a.mp4", {"weather": "rain"})]
    assert paths(tmp_path, "test") == ["videos/b.mp4"]
    assert find_dataset(tmp_path).file("videos/a.mp4") == tmp_path / "real_videos/a.mp4"


def test_a_folder_and_one_video(tmp_path):
    lay_out(tmp_path, dict.fromkeys(["x/a.mp4", "y/a.mp4", "B.MOV", "notes.txt", "._B.MOV"], ""))
    assert paths(tmp_path) == ["B.MOV", "x/a.mp4", "y/a.mp4"]
    assert paths(tmp_path / "B.MOV") == ["B.MOV"]


def test_a_sample_is_seeded_and_never_all_one_class(tmp_path):
    rows = [f"{number}.mp4,{'single' if number == 50 else 'head-on'}" for number in range(51)]
    lay_out(tmp_path, {"labels.csv": "\n".join(["rgb_path,type", *rows])})
    samples = [paths(tmp_path, "", 3, seed) for seed in range(5)]
    assert all(len(sample) == 3 and "50.mp4" in sample for sample in samples)
    assert samples[0] == paths(tmp_path, "", 3, 0) != samples[1]


def test_a_name_that_is_not_utf8_is_named(tmp_path):
    (tmp_path / "caf\udce9.mp4").touch()
    with pytest.raises(RunError, match="Rename: 'caf"):
        find_dataset(tmp_path)


def test_faults_name_their_fix(tmp_path):
    for arguments, cause in {
        (tmp_path / "no",): "does not exist",
        (tmp_path,): "no video",
        (tmp_path, "tran"): "'train'",
    }.items():
        with pytest.raises(RunError, match=cause):
            find_dataset(*arguments)
