"""A real nginx on loopback, in front of a server."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def documented_site(folder, name, port, server):
    """The manual's configuration, with only its name, ports and certificate changed."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name}"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    site = re.search(r"```nginx\n(.+?)```", MANUAL.read_text(), re.DOTALL)[1]
    for documented, actual in {
        "/etc/ssl/inlay/fullchain.pem": certificate,
        "/etc/ssl/inlay/privkey.pem": key,
        "chat.example.org": name,
        "listen 443": f"listen 127.0.0.1:{port}",
        "http://127.0.0.1:8000": server.url,
    }.items():
        assert documented in site
        site = site.replace(documented, str(actual))
    return site


@contextmanager
def nginx(folder, site):
    """Everything but `site` and where it keeps its files is as nginx has it by default."""
    program = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    assert program, "Install nginx."
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    files = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    # Started by root, it would work as a user who cannot enter the test's folder.
    user = "user root;" if os.geteuid() == 0 else ""
    settings = folder / "nginx.conf"
    settings.write_text(
        f"{user} daemon off; pid {folder}/pid; events {{}}"
        f"http {{ access_log {folder}/access.log; {files}\n{site} }}"
    )
    with subprocess.Popen([program, "-e", "stderr", "-p", folder, "-c", settings]) as process:
        try:
            while not (folder / "pid").exists():
                assert process.poll() is None, "nginx did not start"
                time.sleep(0.02)
            yield
        finally:
            process.terminate()
