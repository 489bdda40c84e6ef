"""A throwaway certificate authority."""

import ssl
import subprocess
from pathlib import Path


class Certificates:
    """An authority (`ca`), and a certificate (`cert`, `key`) good for servers and clients."""

    def __init__(self, folder: Path, names: str = "DNS:localhost,IP:127.0.0.1,IP:::1") -> None:
        folder.mkdir()
        self._folder = folder
        self.ca, self._ca_key = self._request("ca")
        self.cert, self.key = self.issue("leaf", names)

    def issue(self, name: str, names: str) -> tuple[Path, Path]:
        """A certificate and its key, for `names` such as "DNS:localhost,IP:127.0.0.1"."""
        return self._request(
            name,
            *("-CA", str(self.ca), "-CAkey", str(self._ca_key)),
            *("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"),
        )

    def context(self, with_certificate: bool = True) -> ssl.SSLContext:
        """For a client that trusts this authority."""
        context = ssl.create_default_context(cafile=self.ca)
        if with_certificate:
            context.load_cert_chain(self.cert, self.key)
        return context

    def _request(self, name: str, *options: str) -> tuple[Path, Path]:
        cert, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        command = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        files = ["-subj", f"/CN={name}", "-out", str(cert), "-keyout", str(key)]
        subprocess.run([*command.split(), *files, *options], check=True, capture_output=True)
        return cert, key
