"""Downloads, from files that the tests make."""

import hashlib
import zipfile

import pytest
import torch as pytorch

from torchlike import hub


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A file of PyTorch's, named after its hash."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    pytorch.save({"weight": pytorch.arange(3.0)}, path := tmp_path / "net.pth")
    return path.rename(tmp_path / f"net-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth")


def test_weights_are_fetched_once_into_pytorchs_cache(published):
    assert hub.load_state_dict_from_url(published.as_uri(), check_hash=True)["weight"].tolist() == [0, 1, 2]
    published.unlink()
    for library in (hub, pytorch.hub):
        assert library.load_state_dict_from_url(published.as_uri())["weight"].tolist() == [0, 1, 2]


def test_a_wrong_hash_leaves_nothing_behind(published, tmp_path):
    with pytest.raises(RuntimeError, match="invalid hash value"):
        hub.load_state_dict_from_url(published.as_uri(), tmp_path / "cache", check_hash=True, file_name="net-00ff.pth")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_failed_download_keeps_the_old_file(published, tmp_path):
    before = published.read_bytes()
    with pytest.raises(OSError, match="No such file"):
        hub.download_url_to_file((tmp_path / "absent").as_uri(), published)
    assert published.read_bytes() == before


def test_a_zip_of_one_file_in_a_chosen_folder(published, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hub, "_chosen_dir", None)
    hub.set_dir(tmp_path / "chosen")
    with zipfile.ZipFile(tmp_path / "net.zip", "w") as archive:
        archive.write(published, "inner.pth")
    assert hub.load_state_dict_from_url((tmp_path / "net.zip").as_uri(), progress=False)["weight"].tolist() == [0, 1, 2]
    assert (tmp_path / "chosen/checkpoints/net.zip").exists() and not capsys.readouterr().err
