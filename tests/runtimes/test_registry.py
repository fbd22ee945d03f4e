"""What is asked of registries before money is spent."""

import base64
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from kinitro.host.building.registry import NotPushed, Reference, look_up


@pytest.mark.parametrize(
    ("text", "api", "version"),
    [
        ("python", "https://registry-1.docker.io/v2/library/python", "latest"),
        ("docker.io/org/env:v1", "https://registry-1.docker.io/v2/org/env", "v1"),
        ("example.org:5000/a/b:v1", "https://example.org:5000/v2/a/b", "v1"),
        (f"localhost/a:v1@sha256:{'0' * 64}", "http://localhost/v2/a", f"sha256:{'0' * 64}"),
    ],
)
def test_references_are_read_as_docker_reads_them(text, api, version):
    assert (Reference(text).api, Reference(text).version) == (api, version)


@pytest.mark.proof
def test_a_tag_is_pinned_to_the_digest_that_the_engine_pushed(pushed, registry, image):
    found = look_up(Reference(f"{registry}/{image}"), anonymous=True)
    assert found.reference == pushed
    assert json.loads(found.labels["kinitro.family"])["family"] == "roamer"


class Guarded(BaseHTTPRequestHandler):
    """A private, multi-platform image behind the token flow of the hosted registries."""

    def do_GET(self):
        given = self.headers.get("Authorization", "")
        platforms = [{"digest": name, "platform": {"os": name}} for name in ("unknown", "linux")]
        status, body = 200, {
            "/token?scope=pull": {"token": "good" if given == f"Basic {LOGIN}" else "poor"},
            "/v2/env/manifests/v1": {"manifests": platforms},
            "/v2/env/manifests/linux": {"config": {"digest": "config"}},
            "/v2/env/blobs/config": {"config": {"Labels": {"a": "b"}}},
        }[self.path]  # fmt: skip
        if self.path.startswith("/v2") and given != "Bearer good":
            status, body = 401, {}
        self.send_response(status)
        realm = f"http://127.0.0.1:{self.server.server_port}/token"
        self.send_header("WWW-Authenticate", f'Bearer realm="{realm}",scope="pull"')
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


LOGIN = base64.b64encode(b"user:password").decode()


def test_a_private_image_is_found_only_with_the_stored_login(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Guarded) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        (tmp_path / "config.json").write_text(json.dumps({"auths": {address: {"auth": LOGIN}}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        image = Reference(f"{address}/env:v1")
        assert look_up(image, anonymous=False).labels == {"a": "b"}
        with pytest.raises(NotPushed, match="not public"):
            look_up(image, anonymous=True)
        server.shutdown()
