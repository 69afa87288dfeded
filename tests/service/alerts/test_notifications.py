import json
import logging
import ssl
import subprocess
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.databases import on_both_databases
from tests.support.loopback import free_port

SECRET = "s3cr3t-path"
HOSTILE = "<!channel> @here <https://x.example|y> =?utf-8?q?=0D=0ABcc:_x@example.org?="


def alert(branch, name="resnet"):
    branch.grow(15, {name: 1000})
    branch.grow(3, {name: 900})


@on_both_databases
def test_a_dead_channel_neither_blocks_nor_doubles_another_and_keeps_its_secret(
    api, branch, hook, caplog, capsys
):
    caplog.set_level(logging.INFO)
    hook.statuses[f"/{SECRET}"] = 500
    for name, path in (("dead", SECRET), ("good", "good")):
        branch.call("PUT", f"channels/{name}", {"webhook": f"{hook.url}/{path}"})
    alert(branch)
    listed = branch.call("GET", "channels")["channels"]
    assert [(each["waiting"], each["error"]) for each in listed] == [
        (1, "the webhook answered 500"),
        (0, None),
    ]
    refused = branch.call("POST", "channels/dead/test", status=424)
    hook.statuses.clear()
    for _ in range(2):
        api.work(ahead=400)
    assert [path for path, _ in hook.received] == ["/good", f"/{SECRET}"]
    assert SECRET not in f"{listed} {refused} {caplog.text} {capsys.readouterr()} {branch.export()}"
    assert len(branch.call("DELETE", "channels/dead")["channels"]) == 1


def test_channels_are_for_admins_and_refuse_bad_input_without_quoting_it(api, branch, hook):
    for method, path in (("GET", ""), ("PUT", "/a"), ("DELETE", "/a"), ("POST", "/a/test")):
        answer = api.http.request(method, f"{api.root}/channels{path}", json={}, headers=api.token("runner"))
        assert answer.status_code == 403
    for bad in (
        f"ftp://127.0.0.1/{SECRET}",
        f"{hook.url}/{SECRET}\r\nA: b",
        f"http://{SECRET}@127.0.0.1/",
        SECRET,
    ):
        assert SECRET not in str(branch.call("PUT", "channels/a", {"webhook": bad}, 422))
    assert SECRET not in str(branch.call("PUT", "channels/a", {"url": SECRET}, 422))
    branch.call("PUT", "channels/a", {"email": "team@example.org\nBcc: x@example.org"}, 422)
    assert "HOLDPACE_SMTP_HOST" in str(branch.call("PUT", "channels/a", {"email": "team@example.org"}, 422))
    branch.call("POST", "channels/a/test", status=404)


def test_no_redirect_is_followed_and_the_command_says_so(hook, command, reach):
    env = reach(role="admin") | {"HOLDPACE_WEBHOOK_URL": f"{hook.url}/{SECRET}"}
    assert SECRET not in command("alerts", "channels", "set", "chat", env=env).output
    for status in (302, 307):
        hook.statuses[f"/{SECRET}"] = status
        assert "not followed" in command("alerts", "channels", "test", "chat", env=env, status=2)
    hook.statuses.clear()
    command("alerts", "channels", "test", "chat", env=env)
    assert [path for path, _ in hook.received] == [f"/{SECRET}"]
    command("alerts", "channels", "remove", "chat", env=env)
    assert "no channel" in command("alerts", "channels", "test", "chat", env=env, status=2)


def test_a_name_is_no_markup_in_a_webhook(branch, told):
    alert(branch, f"``` {HOSTILE}")
    [(_, payload)] = told
    lead, details = (block["text"] for block in payload["blocks"])
    assert lead["text"] == "engine: alert 1 (new) https://perf.example/projects/engine/alerts/1"
    # Mattermost shows no blocks, and always reads `text` as Markdown.
    assert payload["text"].split("```") == [f"{lead['text']}\n", f"\n{details['text']}\n", ""]
    assert (details["type"], "&lt;!channel&gt;" in details["text"]) == ("plain_text", True)
    assert not any(markup in json.dumps(payload) for markup in ("<", "@here", "https://x"))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("smtp") / "both.pem"
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:prime256v1",
        "-nodes",
        "-keyout",
        path,
        "-out",
        path,
    ]
    names = ["-subj", "/CN=tests", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", *key, *names], check=True, capture_output=True)
    return path


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_goes_only_to_a_verified_server_and_takes_no_header_from_a_name(
    api, branch, certificate, security, monkeypatch
):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    port = free_port()
    inbox = Inbox()
    server = Controller(
        inbox,
        "127.0.0.1",
        port,
        authenticator=lambda *given: AuthResult(success=given[-1].password == b"word"),
        auth_require_tls=security == "starttls",
        **{"tls_context" if security == "starttls" else "ssl_context": context},
    )
    settings = {"HOST": "127.0.0.1", "PORT": port, "SECURITY": security, "FROM": "perf@example.org"}
    for name, value in (settings | {"USER": "perf", "PASSWORD": "word"}).items():
        monkeypatch.setenv(f"HOLDPACE_SMTP_{name}", str(value))
    server.start()
    try:
        branch.call("PUT", "channels/team", {"email": "team@example.org"})
        alert(branch, HOSTILE)
        assert (inbox, "CERTIFICATE_VERIFY_FAILED" in str(branch.call("GET", "channels"))) == ([], True)
        monkeypatch.setenv("HOLDPACE_SMTP_CA_FILE", str(certificate))
        api.work(ahead=400)
    finally:
        server.stop()
    [(recipients, mail)] = inbox
    assert (recipients, mail["Bcc"]) == (["team@example.org"], None)
    assert mail["Subject"].startswith("engine: alert 1 (new): ")
    assert "\n" not in mail["Subject"]
    assert HOSTILE in mail.get_content()
