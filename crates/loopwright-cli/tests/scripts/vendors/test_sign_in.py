"""The sign-ins, against servers that keep to each vendor's documented steps. `curl` stands in for the browser."""

import base64
import hashlib
import json
import os
import pty
import subprocess
import time
import uuid
from urllib.parse import urlencode, urlsplit

import formats
import jwt
import pytest
from conformance import fits_model
from cryptography.hazmat.primitives.asymmetric import rsa
from formats import Turn
from openrouter.operations import ExchangeAuthCodeForAPIKeyRequestBody

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
SCOPES = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
RESOURCE = "https://api.openai.com/v1"
UNSUPPORTED = {"max_output_tokens", "temperature", "top_p", "metadata", "user", "truncation", "previous_response_id"}


def check_proof(asked, verifier):
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    assert (asked["code_challenge"], asked["code_challenge_method"]) == (challenge, "S256") and len(verifier) >= 43


def redirect(address, **query):
    return 302, b"", {"location": f"{address}?{urlencode(query)}"}


class OpenAi:
    def __init__(self, desk, lifetime=3600, key=KEY, scope=SCOPES, back=None, **claims):
        self.lifetime, self.key, self.scope, self.back, self.claims = lifetime, key, scope, back or {}, claims
        self.visits, self.issued, self.revoked = [], 0, None
        self.url = desk.serve(self.respond).url
        desk.env |= {"CHATGPT_AUTH_URL": self.url, "CHATGPT_BASE_URL": f"{self.url}/v1", "BROWSER": "curl -sL"}

    def respond(self, request):
        assert request.path == "/authorize" or request.headers["user-agent"].startswith("loopwright/")
        return getattr(self, request.path.split("/")[-1].replace("-", "_"))(request)

    def openid_configuration(self, _):
        names = {"authorization_endpoint": "authorize", "token_endpoint": "token", "revocation_endpoint": "revoke"}
        return {name: f"{self.url}/{path}" for name, path in (names | {"jwks_uri": "keys"}).items()}

    def keys(self, _):
        return {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)]}

    def authorize(self, request):
        self.visits.append(asked := request.query)
        assert (asked["response_type"], asked["scope"], asked["resource"]) == ("code", SCOPES, RESOURCE)
        assert uuid.UUID(asked["ext_agent_host_id"]).version == 4
        assert (urlsplit(asked["redirect_uri"]).hostname, urlsplit(asked["redirect_uri"]).path) == (
            "127.0.0.1",
            "/auth/callback",
        )
        assert (asked["client_id"], asked.get("agent_name_hint")) in [
            ("dynamic_agent_client", "loopwright"),
            ("oaiapp_1", None),
        ]
        # A stray visit to the port must not end the attempt.
        stray = subprocess.run(["curl", "-sf", f"{asked['redirect_uri']}?code=stray&state=other"], check=False)
        assert stray.returncode == 22
        return redirect(
            asked["redirect_uri"], **{"code": "c", "state": asked["state"], "client_id": "oaiapp_1"} | self.back
        )

    def token(self, request):
        form, asked = request.form, self.visits[-1]
        assert (form["client_id"], form["resource"]) == ("oaiapp_1", RESOURCE)
        if form["grant_type"] == "authorization_code":
            assert (form["code"], form["redirect_uri"]) == ("c", asked["redirect_uri"])
            check_proof(asked, form["code_verifier"])
        elif form["refresh_token"] != f"refresh-token-{self.issued}":
            return 400, {"error": "invalid_grant"}
        self.issued += 1
        claims = {"iss": self.url, "aud": ["oaiapp_1"], "nonce": asked["nonce"], "exp": int(time.time()) + 60}
        id_token = jwt.encode(claims | {"email": "user@example.com"} | self.claims, self.key, "RS256")
        tokens = {name: f"{name.replace('_', '-')}-{self.issued}" for name in ("access_token", "refresh_token")}
        return tokens | {"id_token": id_token, "expires_in": self.lifetime, "scope": self.scope}

    def revoke(self, request):
        self.revoked = request.form["token"]
        return b""

    def models(self, _):
        return {"models": [{"slug": "shown", "visibility": "list"}, {"slug": "hidden", "visibility": "hide"}]}

    def responses(self, request):
        if request.headers["authorization"] != f"Bearer access-token-{self.issued}" or self.revoked:
            return 401, {"error": {"code": "subscription_sharing_invalid_user"}}
        body = request.json
        assert not UNSUPPORTED & set(body) and (body["store"], body["stream"]) == (False, True)
        assert all(item.get("role") != "system" for item in body["input"])
        assert all(tool["type"] == "namespace" for tool in body["tools"])
        return formats.responses(request, Turn("Done."))


def test_chatgpt_from_the_first_sign_in_to_the_sign_out(desk):
    openai = OpenAi(desk)
    assert "login chatgpt" in desk.run("run", "--model=chatgpt", "Go.", exits=2).stderr
    assert "user@example.com" in desk.run("login", "chatgpt").stderr
    assert all(file.stat().st_mode & 0o077 == 0 for file in (desk.data / "keys").iterdir())
    result = json.loads(desk.run("run", "--json", "--temperature=1", "Go.").stdout.splitlines()[-1])
    assert (result["text"], result["usage"]["cost_usd"], openai.issued) == ("Done.", 0, 1)
    assert [json.loads(line)["model"] for line in desk.run("models", "chatgpt", "--json").stdout.splitlines()] == [
        "chatgpt:shown"
    ]
    desk.run("login", "chatgpt")
    desk.run("logout", "chatgpt")
    assert (
        openai.revoked == "refresh-token-2"
        and "-token-" not in desk.stored() + (desk.data / "keys/chatgpt.json").read_text()
    )
    desk.run("run", "--model=chatgpt", "Go.", exits=2)
    desk.run("login", "chatgpt")
    assert [visit["client_id"] for visit in openai.visits] == [
        "dynamic_agent_client",
        "oaiapp_1",
        "dynamic_agent_client",
    ]
    assert len({visit["ext_agent_host_id"] for visit in openai.visits}) == 1


def test_processes_that_start_together_renew_an_expired_token_once(desk):
    openai = OpenAi(desk, lifetime=0)
    desk.run("login", "chatgpt")
    openai.lifetime = 3600
    runs = [desk.start("run", "Go.") for _ in range(4)]
    assert [run.communicate(timeout=120)[0] for run in runs] == ["Done.\n"] * 4 and openai.issued == 2


def test_a_refused_token_is_renewed_and_a_refused_renewal_asks_for_a_sign_in(desk):
    openai = OpenAi(desk)
    desk.run("login", "chatgpt")
    (file := desk.data / "keys/chatgpt.json").write_text(file.read_text().replace("access-token-1", "withdrawn"))
    desk.run("run", "Go.")
    openai.issued += 1
    assert "run `loopwright login chatgpt`" in desk.run("run", "Go.", exits=1).stderr
    desk.run("login", "chatgpt")
    assert desk.run("resume").stdout == "Done.\n" and openai.visits[-1]["client_id"] == "oaiapp_1"


def test_an_address_from_an_untrusted_file_gets_no_token(desk):
    OpenAi(desk)
    desk.run("login", "chatgpt")
    del desk.env["CHATGPT_BASE_URL"]
    (desk.work / ".env").write_text(f"CHATGPT_BASE_URL={(other := desk.serve(None)).url}")
    desk.run("run", "--model=chatgpt", "Go.", exits=2)
    assert not other.requests


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"key": OTHER_KEY}, "signature"),
        ({"iss": "https://other.example"}, "issuer"),
        ({"aud": "other"}, "audience"),
        ({"nonce": "other"}, "nonce"),
        ({"exp": 1}, "expiry"),
        ({"scope": "openid"}, "plan"),
        ({"back": {"error": "access_denied"}}, "declined"),
        ({"back": {"client_id": "dynamic_agent_client"}}, "no client"),
    ],
)
def test_a_sign_in_that_is_not_sound_stores_nothing(desk, fault, words):
    OpenAi(desk, **fault)
    assert words in desk.run("login", "chatgpt", exits=1).stderr
    desk.run("run", "--model=chatgpt", "Go.", exits=2)


def openrouter(desk):
    def respond(request):
        if request.path == "/auth":
            return redirect(request.query["callback_url"], code="c")
        if request.path == "/api/v1/auth/keys":
            fits_model(request.json, ExchangeAuthCodeForAPIKeyRequestBody)
            check_proof(server.requests[0].query, request.json["code_verifier"])
            return {"key": "sk-or-of-the-test"} if request.json["code"] == "c" else (403, {})
        assert request.headers["authorization"] == "Bearer sk-or-of-the-test"
        return formats.openrouter(request, Turn("Done."))

    server = desk.serve(respond)
    desk.env |= {"OPENROUTER_BASE_URL": f"{server.url}/api/v1", "BROWSER": "curl -sL"}


VENDORS = [("chatgpt", OpenAi), ("openrouter", openrouter)]


def test_openrouter_gives_a_key(desk):
    openrouter(desk)
    assert "sk-or" not in desk.run("login", "openrouter").stderr
    desk.run("run", "--model=openrouter:m", "Go.")
    desk.run("logout", "openrouter")
    desk.run("run", "--model=openrouter:m", "Go.", exits=2)


@pytest.mark.parametrize(("provider", "vendor"), VENDORS)
def test_a_browser_on_another_machine_has_its_last_address_pasted(desk, provider, vendor):
    vendor(desk)
    desk.env["BROWSER"] = "true"
    keyboard, terminal = pty.openpty()
    login = desk.start("login", provider, stdin=terminal)
    try:
        page = login.stderr.readline().split()[-1]
        os.write(keyboard, subprocess.check_output(["curl", "-s", "-w", "%{redirect_url}\\n", page]))
        assert login.wait(60) == 0
    finally:
        login.kill()
        login.communicate()
    desk.run("run", f"--model={provider}:m", "Go.")


@pytest.mark.parametrize(("provider", "vendor"), VENDORS)
def test_an_editor_signs_in(desk, provider, vendor):
    vendor(desk)
    agent = desk.start("acp", f"--model={provider}:m", stdin=subprocess.PIPE)

    def ask(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}),
            file=agent.stdin,
            flush=True,
        )
        return next(answer for answer in map(json.loads, agent.stdout) if answer.get("id") == method)

    try:
        assert provider in [method["id"] for method in ask("initialize", protocolVersion=1)["result"]["authMethods"]]
        assert ask("session/new", cwd=str(desk.work), mcpServers=[])["error"]["code"] == -32000
        assert "result" in ask("authenticate", methodId=provider)
        assert "result" in ask("session/new", cwd=str(desk.work), mcpServers=[])
    finally:
        agent.kill()
        agent.communicate()
