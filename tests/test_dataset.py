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


def test_a_search_takes_every_kind_of_clip_and_names_the_rest(tmp_path):
    frames = [f"night/f{number}.jpg" for number in range(5)]
    videos = ["a.264", "b.265", "c.hevc", "d.vob", "e.mjpeg", "f.gif"]
    lay_out(tmp_path / "clips", dict.fromkeys([*frames, *videos, "night/map.jpg", "g.xyz", "stills/1.jpg"], ""))
    lay_out(tmp_path / "disk", {"h.mp4": ""})
    (tmp_path / "clips/linked").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/circle").symlink_to(tmp_path / "clips")
    assert paths(tmp_path / "clips") == [*videos, "linked/h.mp4", "night"]
    [note] = find_dataset(tmp_path / "clips", limit=2).left_out()
    assert note.startswith("Left out 3 ") and note.endswith("g.xyz, night/map.jpg, stills/1.jpg")
    assert find_dataset(tmp_path / "clips/night").file("night") == tmp_path / "clips/night"
    assert paths(tmp_path / "clips/night") == ["night"]


def test_videos_that_a_table_does_not_list_are_counted_and_named(tmp_path):
    lay_out(tmp_path, {"labels.csv": "path\na.mp4", "a.mp4": "", "b.mp4": "", "more/c.avi": ""})
    [note] = find_dataset(tmp_path).left_out()
    assert note.startswith("Left out 2 ") and note.endswith("not listed in labels.csv: b.mp4, more/c.avi")
    lay_out(tmp_path, {"metadata-real.csv": "path\nb.mp4\nmore/c.avi"})
    assert not find_dataset(tmp_path).left_out()  # another split's clips are no surprise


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
