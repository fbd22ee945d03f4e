from tests.support.manual import follow


def test_the_examples_of_records_work(tmp_path):
    printed = follow("docs/records.md", tmp_path)
    assert "2 of 2 episodes verified" in printed
    assert "This export holds 1 of 2 entrants" in printed
    assert printed.endswith("True\n")
