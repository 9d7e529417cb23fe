"""The shape of a result: a text and a structure that are each complete."""


def test_plain_run_is_its_stdout_and_nothing_more(client):
    result = client.run("print('a'); print('b')")
    assert result.raw["content"] == [{"type": "text", "text": "a\nb\n"}]
    assert result.data.keys() == {"status", "stdout", "run", "durationMs"}
    assert (result.status, result.stdout) == ("success", ["a", "b"])
    assert not result.raw.get("isError")


def test_stderr_alone_is_not_a_failure(client):
    result = client.run("import sys; print('first'); print('second', file=sys.stderr)")
    assert (result.status, result.stdout, result.stderr) == ("success", ["first"], ["second"])
    assert "first" in result.text and "second" in result.text


def test_failure_is_complete_in_both_forms(client):
    result = client.run("import sys; print('first'); print('second', file=sys.stderr); exit(37)")
    assert (result.status, result.exit_code, result.raw["isError"]) == ("error", 37, True)
    assert (result.stdout, result.stderr) == (["first"], ["second"])
    assert all(part in result.text for part in ("first", "second", "37"))


SPARSE = r"print('a\n\n()\n  b \n')"


def test_compact_mode_drops_blank_lines_but_the_audit_keeps_them(daemon):
    result = daemon.client("--profile", "code-mode").run(SPARSE)
    assert (result.stdout, result.text) == (["a", "  b "], "a\n  b ")
    assert daemon.row(result.run)["stdout"] == "a\n\n()\n  b \n\n"


def test_nothing_is_dropped_by_default(client):
    result = client.run(SPARSE)
    assert (result.stdout, result.text) == (["a", "", "()", "  b ", ""], "a\n\n()\n  b \n\n")


def test_bad_bytes_are_replaced_and_control_characters_kept(client):
    result = client.run(r"import os; _ = os.write(1, b'a\xffb\0c\x01\"\\\xed\xa0\x80\xe2\x82')")
    assert result.text.rstrip("\ufffd") == 'a\ufffdb\0c\x01"\\'
    assert result.text.endswith("\ufffd")


def test_character_split_between_writes_is_whole(client):
    code = """
        import os, time
        for byte in "😀".encode():
            os.write(1, bytes([byte]))
            time.sleep(0.01)
    """
    assert client.run(code).text == "😀"


def test_nul_in_the_code_does_not_cut_it_short(client):
    result = client.run("print('before')\0print('after')")
    assert (result.status, result.stdout) == ("error", [])
