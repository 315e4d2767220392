"""A folder whose format is detected is walked once, unless the format's own walk could find something else."""

from unittest import mock

import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.fs.paths import FilePath


def compare_folder(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    with mock.patch.object(FilePath, "list_entries", autospec=True, side_effect=FilePath.list_entries) as listed:
        summary = compare(folder, folder / "a.csv", keys="id").summary
    return summary, sum(call.args[0].path == str(folder) for call in listed.call_args_list)


def test_a_folder_of_one_format_is_listed_once(tmp_path):
    summary, walks = compare_folder(tmp_path, {"a.csv": "id\n1\n", "b.csv": "id\n2\n", "_SUCCESS": ""})
    assert (summary.equal, summary.left_only, walks) == (1, 1, 1)


@pytest.mark.parametrize("stray", ["notes.xyz", "README.md"])
def test_other_files_are_still_left_out_and_listed(tmp_path, stray):
    summary, _ = compare_folder(tmp_path, {"a.csv": "id\n1\n", stray: "id\n2\n"})
    assert summary.left_rows == 1
    assert summary.skipped["left"]["unrelated_file"].names == [stray]
