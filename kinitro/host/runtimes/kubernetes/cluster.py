"""One namespace of a Kubernetes cluster, through the official client."""

import os
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import orjson
import urllib3
import yaml

from kinitro.errors import KinitroError, one_line
from kinitro.host.extras import import_extra
from kinitro.host.runtimes.kubernetes.manifests import Manifest, checked_name
from kinitro.host.runtimes.service_calls import CALL_SECONDS, Gone, Passing, ServiceCalls, Throttled

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_GROUPS = {"pods": "api/v1", "secrets": "api/v1", "jobs": "apis/batch/v1"}


class _Exists(KinitroError):
    pass


_FAILURES: dict[int, type[KinitroError]] = {
    HTTPStatus.NOT_FOUND: Gone,
    HTTPStatus.TOO_MANY_REQUESTS: Throttled,
}


class Cluster:
    """The current context of the kubeconfig; or, in a pod that has none, the pod's own account."""

    def __init__(self, namespace: str | None) -> None:
        kubernetes = import_extra("kubernetes")
        self.settings = kubernetes.client.Configuration()
        path = os.environ.get("KUBECONFIG") or "~/.kube/config"
        # Path's own expanduser raises for a user with no home folder, as in many pods.
        files = map(os.path.expanduser, path.split(os.pathsep))
        has_file = any(Path(each).is_file() for each in files)
        self.inside = not has_file and "KUBERNETES_SERVICE_HOST" in os.environ
        if not (has_file or self.inside):
            raise KinitroError(
                f"there is no kubeconfig at {path}; set KUBECONFIG to your cluster's"
            )
        try:
            if self.inside:
                kubernetes.config.load_incluster_config(self.settings)
                usual = _OWN_NAMESPACE.read_text().strip()
            else:
                kubernetes.config.load_kube_config(path, client_configuration=self.settings)
                _, current = kubernetes.config.list_kube_config_contexts(path)
                usual = current["context"].get("namespace") or "default"
        except (yaml.YAMLError, UnicodeError, TypeError, AttributeError):
            # Their text quotes the file, which holds credentials.
            raise KinitroError(f"{path} is not a kubeconfig in valid YAML and UTF-8") from None
        except (kubernetes.config.ConfigException, OSError, ValueError) as error:
            raise KinitroError(
                f"cannot use the kubeconfig {path}: {one_line(str(error))}"
            ) from None
        self.namespace = checked_name("--namespace", namespace or usual)
        self.settings.retries = False
        self.calls = ServiceCalls("Kubernetes")
        self._api = kubernetes.client.ApiClient(self.settings)
        self._refusal = kubernetes.client.ApiException

    def close(self) -> None:
        self._api.close()

    def path(self, resource: str) -> str:
        return f"/{_GROUPS[resource.partition('/')[0]]}/namespaces/{self.namespace}/{resource}"

    async def read(self, resource: str, **query: object) -> bytes:
        return await self._request("read", "GET", resource, None, query)

    async def get(self, resource: str, **query: object) -> Manifest:
        found: Manifest = orjson.loads(await self.read(resource, **query))
        return found

    async def create(self, manifest: Manifest) -> None:
        with suppress(_Exists):  # Names are never reused, so an earlier try of ours made it.
            await self._request("create", "POST", f"{manifest['kind'].lower()}s", manifest, {})

    async def change(self, resource: str, patch: Manifest) -> None:
        await self._request("change", "PATCH", resource, patch, {})

    async def delete(self, resource: str, **query: object) -> None:
        with suppress(Gone):  # Which is what was wanted.
            query["propagationPolicy"] = "Background"
            await self._request("delete", "DELETE", resource, None, query)

    async def _request(
        self, verb: str, method: str, resource: str, body: Manifest | None, query: dict[str, Any]
    ) -> bytes:
        # Plain JSON: the client's typed models take a second to import, and add nothing here.
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"

        def send() -> bytes:
            request = self._api.param_serialize(
                method,
                self.path(resource),
                query_params=list(query.items()),
                header_params={"Content-Type": kind},
                body=body,
                auth_settings=["BearerToken"],
            )
            try:
                reply = self._api.call_api(*request, _request_timeout=CALL_SECONDS)
                content: bytes = reply.read()
            except self._refusal as error:
                raise KinitroError(f"{self.settings.host}: {error.reason}") from None
            except urllib3.exceptions.HTTPError as error:
                raise Passing(f"{self.settings.host} did not answer: {error}") from None
            if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise _failure(reply.status, content)
            return content

        return await self.calls(f"{verb} {resource} in the namespace {self.namespace}", send)


def _failure(status: int, content: bytes) -> KinitroError:
    details = orjson.loads(content) if content.startswith(b'{"kind":"Status"') else {}
    if details.get("reason") == "AlreadyExists":
        return _Exists()
    # A conflict is how two pods' claims on one quota collide.
    passing = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.CONFLICT
    kind = _FAILURES.get(status, Passing if passing else KinitroError)
    return kind(details.get("message") or f"HTTP {status}")
