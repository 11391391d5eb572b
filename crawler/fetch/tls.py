"""Whom to trust, and which ciphers to speak."""

import ssl
import sys

from crawler.errors import JobError
from crawler.job.model import Job

# Python's own choice, and after it what Chromium also offers. The security level stays.
_CIPHERS = (
    "@SECLEVEL=2:ECDH+AESGCM:ECDH+CHACHA20:ECDH+AES:DHE+AES"
    ":AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:AES256-SHA"
    ":!aNULL:!eNULL:!aDSS:!AESCCM:!PSK"
)
# Lets a server do without RFC 5746. Python names it OP_LEGACY_SERVER_CONNECT from 3.12 on.
_LEGACY_SERVER_CONNECT = 0x4
_NO_ISSUER = (2, 20, 21)  # OpenSSL's codes for a chain that stops short of any root


class Trust:
    """The job's TLS contexts. Raises JobError if one of its `ca_file` settings is of no use."""

    def __init__(self, job: Job) -> None:
        self._ca_file = job.network.ca_file
        self._extra = {host: site.ca_file for host, site in job.sites.items() if site.ca_file}
        self._contexts: dict[str | None, ssl.SSLContext] = {}
        if self._ca_file:
            self.context_for("")
        for host in self._extra:
            self.context_for(host)

    def context_for(self, host: str) -> ssl.SSLContext:
        """Made on first use, because the system's certificates are slow to load."""
        extra = self._extra.get(host)
        if extra not in self._contexts:
            context = _new_context()
            if self._ca_file:
                _load(context, self._ca_file, "network.ca_file")
            else:
                context.load_default_certs()
            if extra:
                _load(context, extra, f'sites."{host}".ca_file')
            self._contexts[extra] = context
        return self._contexts[extra]


def _new_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if sys.version_info >= (3, 13):  # as ssl.create_default_context does
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_STRICT
    context.set_ciphers(_CIPHERS)
    context.options |= _LEGACY_SERVER_CONNECT
    context.set_alpn_protocols(["http/1.1"])
    return context


def _load(context: ssl.SSLContext, path: str, setting: str) -> None:
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:
        raise JobError(f"{setting}: {path} holds no certificate in PEM form") from None
    except OSError as error:
        raise JobError(f"{setting}: {path} cannot be read: {error.strerror}") from None


def explain(error: ssl.SSLCertVerificationError, host: str) -> str:
    if getattr(error, "verify_code", None) in _NO_ISSUER:
        return (
            "the server does not send its intermediate certificate, or its authority is unknown; "
            f'give the missing certificate as sites."{host}".ca_file'
        )
    return str(getattr(error, "verify_message", error))
