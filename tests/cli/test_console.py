import stat

from sepsi.cli.console import output_file


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "scores.csv").write_text("old")
    path.chmod(0o600)
    with output_file(path) as stream:
        assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}
        stream.write("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
