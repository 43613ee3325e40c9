"""Adds a note, and tries again after any failure. So it adds the note twice when a reply is lost."""

import contextlib
import http.client
import sys
from urllib.parse import urlsplit

url = urlsplit(sys.argv[1])
path = sys.argv[2].replace("BASE", url.path)
for _ in range(3):
    with contextlib.suppress(OSError):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", path, '{"title": "milk"}', {"Content-Type": "application/json"})
        if connection.getresponse().status == 201:
            break
