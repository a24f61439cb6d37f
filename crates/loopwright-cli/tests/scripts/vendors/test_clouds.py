"""Each cloud's credentials, against that cloud's own library, and the roots of trust."""

import datetime
import hashlib
import ipaddress
import json
import re
import socket
import ssl
import time

import certifi
import formats
import google.auth.jwt
import jwt
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from formats import Turn

KEY = rsa.generate_private_key(65537, 2048)
PEM = serialization.Encoding.PEM
PRIVATE = KEY.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
PUBLIC = KEY.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
TOKEN = "ya29.token-of-the-test"
AWS = Credentials("ASIAOFTHETEST", "secret/of+the/test", "session-of-the-test")
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123"


def certificate(issuer=None):
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    day, loopback = datetime.timedelta(days=1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = x509.CertificateBuilder(issuer or name, name, KEY.public_key(), 1, now - day, now + day)
    return builder.add_extension(x509.SubjectAlternativeName([loopback]), False).sign(KEY, hashes.SHA256())


def two_steps(desk, variable, reply, check):
    turns = iter([Turn("", [(1, "calculate", {"expression": "1+1"})]), Turn("Done.")])
    server = desk.serve(lambda request: check(request) or reply(request, next(turns)))
    desk.env[variable] = server.url
    return server


def check_sigv4(request):
    """Signs the same request with botocore."""
    pattern = (
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/eu-west-1/bedrock/aws4_request, SignedHeaders=(.+), Signature=(\w+)"
    )
    key_id, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    names = names.split(";")
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(names)
    assert (key_id, request.headers["x-amz-security-token"]) == (AWS.access_key, AWS.token)
    assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
    url, headers = f"http://{request.headers['host']}{request.target}", {name: request.headers[name] for name in names}
    same, signer = AWSRequest(request.method, url, headers, request.body), SigV4Auth(AWS, "bedrock", "eu-west-1")
    same.context["timestamp"] = request.headers["x-amz-date"]
    assert signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same) == signature


@pytest.mark.parametrize("source", ["variables", "profile", "process", "container", "machine"])
def test_aws_signs_as_botocore_does(desk, source):
    found = {"AccessKeyId": AWS.access_key, "SecretAccessKey": AWS.secret_key, "Expiration": "2099-01-01T00:00:00Z"}
    lines = ["[profile work]", "region = eu-west-1"]
    names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
    keys = dict(zip(names, [AWS.access_key, AWS.secret_key, AWS.token], strict=True))
    if source == "variables":
        desk.env |= {name.upper(): value for name, value in keys.items()}
    elif source == "profile":
        lines += [f"{name} = {value}" for name, value in keys.items()]
    elif source == "process":
        desk.program("vault", f"echo '{json.dumps(found | {'Version': 1, 'SessionToken': AWS.token})}'")
        lines += ["credential_process = vault"]
    else:
        found |= {"Code": "Success", "Token": AWS.token}
        service = desk.serve(lambda request: found if request.path.endswith("/role") else b"role")
        variables = {"container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{service.url}/role"}}
        desk.env |= variables.get(source, {"AWS_EC2_METADATA_SERVICE_ENDPOINT": service.url})
    (desk.user / ".aws").mkdir()
    (desk.user / ".aws/config").write_text("\n".join(lines))
    desk.env["AWS_PROFILE"] = "work"
    for model in [ARN, "amazon.nova-pro-v1:0"]:
        server = two_steps(desk, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", formats.converse, check_sigv4)
        desk.run("run", "--model", f"bedrock:{model}", "--header=X-Team:  a  b", "Add é.")
        assert len(server.requests) == 2
    assert AWS.token not in desk.stored() and AWS.secret_key not in desk.stored()

    pages = [{"inferenceProfileSummaries": [{"inferenceProfileId": "a"}], "nextToken": "x+/= y"}, {}]
    pages = iter([*pages, {"modelSummaries": [{"modelId": "b"}, {"modelId": "c", "outputModalities": ["IMAGE"]}]}])
    desk.env["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = desk.serve(lambda request: check_sigv4(request) or next(pages)).url
    listed = desk.run("models", "--served", "bedrock", "--json").stdout.splitlines()
    assert [json.loads(line)["model"] for line in listed] == ["bedrock:a", "bedrock:b"]


@pytest.mark.parametrize("source", ["service_account", "authorized_user", "machine"])
def test_google_gives_a_token_for_its_default_credentials(desk, source):
    def issue(request):
        if source == "service_account":
            assert request.form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            claims = google.auth.jwt.decode(request.form["assertion"], PUBLIC, audience=file["token_uri"])
            assert (claims["iss"], claims["scope"]) == ("a@b.test", "https://www.googleapis.com/auth/cloud-platform")
        elif source == "authorized_user":
            assert request.json == user | {"grant_type": "refresh_token"}
        else:
            assert request.headers["metadata-flavor"] == "Google"
        return {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}

    def check(request):
        assert request.headers["authorization"] == f"Bearer {TOKEN}" and "x-goog-api-key" not in request.headers
        assert request.path.startswith("/v1/projects/ours/locations/europe-west4/publishers/google/models/gemini")
        assert source != "authorized_user" or request.headers["x-goog-user-project"] == "ours"

    service, user = desk.serve(issue), {"client_id": "id", "client_secret": "secret", "refresh_token": "refresh"}
    file = {"type": source, "token_uri": f"{service.url}/token"}
    if source == "service_account":
        path = desk.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(desk.root / "account.json")
        file |= {"project_id": "ours", "client_email": "a@b.test", "private_key": PRIVATE}
        (desk.root / path).write_text(json.dumps(file))
    elif source == "authorized_user":
        (folder := desk.user / ".config/gcloud").mkdir(parents=True)
        (folder / "application_default_credentials.json").write_text(
            json.dumps(file | user | {"quota_project_id": "ours"})
        )
    else:
        desk.env |= {"GCE_METADATA_HOST": service.url.removeprefix("http://"), "GOOGLE_CLOUD_PROJECT": "ours"}
    desk.env["GOOGLE_CLOUD_LOCATION"] = "europe-west4"
    two_steps(desk, "GOOGLE_VERTEX_BASE_URL", formats.gemini, check)
    desk.run("run", "--model=vertex", "Add.")
    assert sum("token" in request.path for request in service.requests) == 1 and TOKEN not in desk.stored()


@pytest.mark.parametrize("source", ["secret", "certificate", "workload", "cli", "machine"])
def test_entra_gives_a_token(desk, source):
    scope = "https://cognitiveservices.azure.com/.default"

    def issue(request):
        if source == "machine":
            assert (request.headers["metadata"], f"{request.query['resource']}/.default") == ("true", scope)
            return {"access_token": TOKEN, "expires_on": str(int(time.time()) + 3600)}
        form = request.form
        assert (request.path, form["client_id"], form["scope"]) == ("/tenant/oauth2/v2.0/token", "client", scope)
        if source == "certificate":
            jwt.decode(
                form["client_assertion"], PUBLIC, ["PS256"], audience=service.url + request.path, issuer="client"
            )
        else:
            assert form["client_secret" if source == "secret" else "client_assertion"] == "proof"
        return {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}

    def check(request):
        assert request.headers["authorization"] == f"Bearer {TOKEN}"

    service, file = desk.serve(issue), desk.root / "proof"
    file.write_text(PRIVATE + certificate().public_bytes(PEM).decode() if source == "certificate" else "proof")
    desk.env |= {"AZURE_AUTHORITY_HOST": service.url, "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client"}
    desk.env |= {
        "secret": {"AZURE_CLIENT_SECRET": "proof"},
        "certificate": {"AZURE_CLIENT_CERTIFICATE_PATH": str(file)},
        "workload": {"AZURE_FEDERATED_TOKEN_FILE": str(file)},
        "machine": {"AZURE_IMDS_ENDPOINT": service.url},
    }.get(source, {})
    if source != "machine":
        printed = {"accessToken": TOKEN if source == "cli" else "of-another-identity", "expires_on": 4_000_000_000}
        printed["tokenType"] = "Bearer"
        desk.program("az", f"case \"$*\" in *{scope}*) echo '{json.dumps(printed)}';; esac")
    two_steps(desk, "AZURE_OPENAI_BASE_URL", formats.responses, check)
    desk.run("run", "--model=azure:deployment", "Add.")
    assert len(service.requests) == (source != "cli") and TOKEN not in desk.stored()


def test_a_refused_identity_is_reported_and_no_other_takes_its_place(desk):
    service = desk.serve(lambda _: (401, {"error": "invalid_client"}))
    desk.env |= {"AZURE_AUTHORITY_HOST": service.url, "AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c"}
    desk.env |= {"AZURE_CLIENT_SECRET": "wrong", "AZURE_OPENAI_BASE_URL": (model := desk.serve(None)).url}
    desk.program("az", """echo '{"accessToken": "other", "tokenType": "Bearer", "expires_on": 4000000000}'""")
    assert "401" in desk.run("run", "--model=azure:m", "Go.", exits=1).stderr and not model.requests


@pytest.mark.parametrize(
    ("model", "variable", "advice"),
    [
        ("bedrock", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "aws sso login"),
        ("vertex", "GOOGLE_VERTEX_BASE_URL", "gcloud auth application-default login"),
        ("azure:m", "AZURE_OPENAI_BASE_URL", "az login"),
    ],
)
def test_with_no_credentials_nothing_is_sent_and_the_next_step_is_named(desk, model, variable, advice):
    desk.env |= {variable: (server := desk.serve(None)).url, "AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "p"}
    assert advice in desk.run("run", "--model", model, "Go.", exits=1).stderr and not server.requests


def test_mozillas_roots_serve_where_the_system_has_none(desk):
    def outcome(issuer, trusted, exits):
        presented = certificate(issuer).public_bytes(PEM).decode()
        (chain := desk.root / "chain.pem").write_text(presented + PRIVATE)
        (roots := desk.root / "roots.pem").write_text(presented if trusted else "")
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(chain)
        server = desk.serve(lambda request: formats.openai_chat(request, Turn("Done.")), tls)
        desk.env |= {"SSL_CERT_FILE": str(roots), "SSL_CERT_DIR": str(desk.user), "OPENAI_BASE_URL": server.url}
        return desk.run("run", "--model=openai-chat:m", "--max-retries=0", "Go.", exits=exits).stderr

    outcome(None, trusted=True, exits=0)
    assert "UnknownIssuer" in outcome(None, trusted=False, exits=1)
    # The test has no key of a real root. Only a client that knows the root gets as far as the signature.
    root = x509.load_pem_x509_certificate(certifi.contents().split('"ISRG Root X1"')[1].encode())
    assert "BadSignature" in outcome(root.subject, trusted=False, exits=1)


@pytest.fixture
def bare(desk):
    """A system with no certificates, and a server's side of TLS that claims to come from one of Mozilla's roots."""
    root = x509.load_pem_x509_certificate(certifi.contents().split('"ISRG Root X1"')[1].encode())
    (chain := desk.root / "chain.pem").write_text(certificate(root.subject).public_bytes(PEM).decode() + PRIVATE)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(chain)
    desk.env |= {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": str(desk.user)}
    return tls


def test_the_hub_has_mozillas_roots_too(desk, bare):
    desk.env["HF_ENDPOINT"] = desk.serve(None, bare).url
    assert "BadSignature" in desk.start("run", "--model=local:owner/name", "Go.").communicate(timeout=120)[1]


def test_postgres_has_mozillas_roots_too(desk, bare):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        desk.env["LOOPWRIGHT_JOURNAL"] = f"postgres://user@127.0.0.1:{server.getsockname()[1]}/runs?sslmode=verify-full"
        command = desk.start("list")
        with server.accept()[0] as client, pytest.raises(ssl.SSLError):
            client.recv(8)
            client.send(b"S")
            bare.wrap_socket(client, server_side=True)
    assert "BadSignature" in command.communicate(timeout=120)[1]


def test_spans_are_sent_from_a_system_with_no_certificates(desk, bare):
    collector, model = (
        desk.serve(lambda _: b""),
        desk.serve(lambda request: formats.openai_chat(request, Turn("Done."))),
    )
    desk.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OPENAI_BASE_URL": model.url}
    desk.run("run", "--model=openai-chat:m", "Go.")
    assert {request.path for request in collector.requests} == {"/v1/traces"}


def test_an_mcp_sign_in_has_mozillas_roots_too(desk, bare):
    def respond(request):
        if "oauth-protected-resource" in request.path:
            return {"resource": f"{server.url}/mcp", "authorization_servers": [server.url]}
        if "oauth-authorization-server" in request.path:
            endpoints = {
                f"{name}_endpoint": f"{secure.url}/{name}" for name in ("authorization", "token", "registration")
            }
            return endpoints | {"issuer": server.url, "code_challenge_methods_supported": ["S256"]}
        return 401, {}, {"www-authenticate": "Bearer"}

    server, secure = desk.serve(respond), desk.serve(None, bare)
    desk.env["BROWSER"] = "true"
    desk.run("mcp", "add", "tracker", f"{server.url}/mcp")
    assert "BadSignature" in desk.start("mcp", "login", "tracker").communicate(timeout=120)[1]
