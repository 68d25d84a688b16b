import secrets
import subprocess
from dataclasses import dataclass

import pytest
import trustme

from tests.image.harness import need, private_network, server
from tests.support import program

ETCD = "http://127.0.0.1:2379"


@dataclass(frozen=True)
class Cluster:
    command: list

    def attempt(self, *arguments, stdin=None, cwd=None):
        return subprocess.run([*self.command, *arguments], input=stdin, cwd=cwd, capture_output=True, text=True)

    def __call__(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0
        assert done.stderr == ""  # warnings count too
        return done.stdout

    def add_restricted_namespace(self, name):
        self("create", "namespace", name)
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        self("label", "namespace", name, *levels)
        self("create", "serviceaccount", "default", "--namespace", name)  # no controller is here to make it


@pytest.fixture(scope="package")
def kubectl(tmp_path_factory):
    """A real API server, in a network of its own."""
    etcd, api_server, client = map(program, ("etcd", "kube-apiserver", "kubectl"))
    need("unshare", "nsenter", "ip", root=True)
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "config").touch()
    trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(folder / "key.pem")
    store = [etcd, f"--data-dir={folder}/etcd", f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}"]
    api = [
        api_server,
        f"--etcd-servers={ETCD}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=https://localhost",
        f"--service-account-key-file={folder}/key.pem",
        f"--service-account-signing-key-file={folder}/key.pem",
    ]
    login = [
        f"--kubeconfig={folder}/config",
        f"--cache-dir={folder}/cache",
        "--server=https://127.0.0.1:6443",
        f"--certificate-authority={folder}/apiserver.crt",
        f"--token={token}",
    ]
    with private_network() as network:
        cluster = Cluster([*network, client, *login])
        with (
            server([*network, *store], folder / "etcd.log", lambda: True),
            server(
                [*network, *api], folder / "api.log", lambda: not cluster.attempt("get", "--raw=/readyz").returncode
            ),
        ):
            yield cluster
