"""Whether an address is on this machine."""

import ipaddress
from urllib.parse import urlsplit


def is_local(url: str) -> bool:
    host = urlsplit(url.strip()).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
