"""The `schema_registry` of a Kafka source."""

from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator

_URL_ADVICE = (
    "write https://host:port, or a table with `url` and the client's options; "
    "percent-encode any / ? # , or @ in a password"
)


def _client_options(written: object) -> dict[str, Any]:
    """Credentials are taken out of the URL, since the HTTP client logs it."""
    options, queue = {}, list(written.items()) if isinstance(written, dict) else [("url", written)]
    for key, value in queue:
        if isinstance(value, dict):  # TOML reads an unquoted `ssl.ca.location` as nested tables.
            queue += [(f"{key}.{inner}", member) for inner, member in value.items()]
        else:
            options[key] = value
    urls = []
    for url in str(options.get("url", "")).split(","):
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # The parser's own messages quote the URL.
            is_valid = False
        if not is_valid or parts.query or parts.fragment or "@" in parts.path:
            raise ValueError(_URL_ADVICE)
        credentials, _, host = parts.netloc.rpartition("@")
        if credentials:
            options.setdefault("basic.auth.user.info", unquote(credentials))
        urls.append(parts._replace(netloc=host).geturl())
    return options | {"url": ",".join(urls)}


RegistryOptions = Annotated[dict[str, Any], BeforeValidator(_client_options)]
"""A URL, or a table with `url`, as the options of the registry's client. They may hold secrets."""
