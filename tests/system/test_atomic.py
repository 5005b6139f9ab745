import pytest

from rlkit_data.system.atomic import atomic_file


@pytest.mark.parametrize("options", [{}, {"draft_name": ".partial", "durable": True}])
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, options):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_file(path, **options) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    with atomic_file(path, **options) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")
