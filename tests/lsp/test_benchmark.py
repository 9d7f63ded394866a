"""The benchmark's file is valid, and its edits get the answers that it waits for. Nothing is timed here."""

from benchmarks.editing import CASES, Client, program


def test_each_case_gets_the_right_answer(tmp_path):
    client = Client(tmp_path / "kernels.sarek", program())
    try:
        for case, (text, is_right) in CASES.items():
            client.type(text)
            assert is_right(client), case
    finally:
        client.close()
