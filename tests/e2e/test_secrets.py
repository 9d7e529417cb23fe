"""Credentials reach neither the audit, nor the log, nor what `sandboxctl config` prints."""

import json
import secrets

import pytest
from harness import default_profile
from upstreams import reference

BODY = "Zq7" + secrets.token_hex(16) + "X"
TOKEN = "ghp" + "_" + BODY


def stored(daemon):
    return b"".join(file.read_bytes() for file in daemon.state.glob("audit.db*")).decode("latin-1")


def test_no_part_of_a_call_stores_a_credential(daemon, client):
    result = client.run(f"print('{TOKEN}'); raise ValueError('pg://me:{BODY}@db')")
    assert TOKEN in result.text
    assert daemon.row(result.run)["stdout"].strip() == "[redacted]"
    client.call("run_command", argv=["echo", "Bearer", BODY], env={"KEY": TOKEN, TOKEN: "1"})
    client.call("run_command", argv=["true"], env={"AWS_SECRET_ACCESS_KEY": BODY + "abcd"})
    client.call("read_file", path=TOKEN)
    assert "[redacted]" in stored(daemon)
    assert BODY not in stored(daemon) + daemon.log()


@pytest.mark.config(audit={"redact_secrets": False})
def test_redaction_can_be_turned_off(daemon, client):
    assert daemon.row(client.run(f"print('{TOKEN}')").run)["stdout"].strip() == TOKEN


@pytest.mark.profile(limits={"output": 4096})
def test_a_token_that_the_output_limit_cuts(daemon, client):
    result = client.run(f"t = '{TOKEN}'; print(' ' * 2030 + t + ' ' * 9000 + t + '!' * 2010)")
    assert "left out" in result.text and BODY[:10] in result.text and BODY[-10:] in result.text
    assert BODY[:10] not in stored(daemon) and BODY[-10:] not in stored(daemon)


@pytest.mark.config(audit={"max_output": 50})
def test_a_token_that_the_audits_cap_cuts(daemon, client):
    run = client.run(f"print('.' * 35, '{TOKEN}')").run
    assert daemon.row(run)["stdout"].strip() == "." * 35 + " [redacted]"


@pytest.mark.parametrize(
    "url",
    ["https://me:{}@h.test/v1", "https://{}@h.test", "http://me:a/{}@h.test", "http://h.test?k={}"],
)
def test_config_shows_no_secret_of_a_url(unstarted, url):
    url = url.format(BODY)
    rules = [{"match": TOKEN, "action": "deny"}]
    profile = default_profile(web_search={"url": url}, policy=rules)
    unstarted.configure({"embeddings": {"url": url}, **profile})
    for options in (), ("--json",):
        shown = unstarted.ctl("config", "show", *options).stdout
        assert "h.test" in shown and BODY[:10] not in shown
    said = unstarted.ctl("config", "explain", "run_python", json.dumps({"code": TOKEN})).stdout
    assert "policy rule 1" in said and BODY not in said


def test_inner_calls_and_events_store_no_credential(make_daemon):
    rules = [{"tool": "run_command", "match": TOKEN, "action": "deny"}]
    servers = {"e": reference("everything")}
    daemon = make_daemon({"mcpServers": servers, **default_profile(policy=rules)}).start()
    client = daemon.client()
    result = client.run(f"print((await mcp_e.echo(message='{TOKEN}')).text)", servers=["e"])
    assert TOKEN in result.text
    [inner] = daemon.sql("SELECT * FROM runs WHERE parent_id = ?", result.run)
    assert "[redacted]" in inner["input"] and "[redacted]" in inner["stdout"]
    assert client.call("run_command", command=TOKEN).status == "denied"
    assert daemon.sql("SELECT * FROM events WHERE detail LIKE '%[redacted]%'")
    assert BODY not in stored(daemon) + daemon.log()


def test_the_log_holds_no_credential(make_daemon):
    daemon = make_daemon(env={"MCP_BRIDGE_LOG_LEVEL": TOKEN}).start()
    assert 'MCP_BRIDGE_LOG_LEVEL is "[redacted]"' in daemon.log()
