"""Multipart forms. A field is text, and a file is an object with `filename` and either `text` or `base64`."""

import base64
import email
import email.policy
import secrets
from collections.abc import Iterable

from nextstate.core.types import Json
from nextstate.core.values import compact

MULTIPART_TYPE = "multipart/form-data"


def read_multipart(content_type: str, body: bytes) -> dict[str, list[Json]]:
    message = email.message_from_bytes(
        f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=email.policy.HTTP
    )
    fields: dict[str, list[Json]] = {}
    for part in message.iter_parts():
        content = part.get_payload(decode=True)
        if isinstance(content, bytes):
            name = str(part.get_param("name", "", "content-disposition"))
            fields.setdefault(name, []).append(_value_of(content, part.get_filename()))
    return fields


def _value_of(content: bytes, filename: str | None) -> Json:
    if filename is None:
        return content.decode(errors="replace")
    try:
        return {"filename": filename, "text": content.decode()}
    except UnicodeDecodeError:
        return {"filename": filename, "base64": base64.b64encode(content).decode()}


def write_multipart(fields: Iterable[tuple[str, Json]]) -> tuple[str, bytes]:
    """Returns the content type and the body."""
    boundary = secrets.token_hex(16)
    body = b""
    for name, value in fields:
        disposition = f"form-data; name={compact(name)}"
        if isinstance(value, dict) and "filename" in value:
            disposition += f"; filename={compact(value['filename'])}"
            content = base64.b64decode(value["base64"]) if "base64" in value else str(value.get("text", "")).encode()
        else:
            content = (value if isinstance(value, str) else compact(value)).encode()
        body += f"--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n".encode() + content + b"\r\n"
    return f"{MULTIPART_TYPE}; boundary={boundary}", body + f"--{boundary}--\r\n".encode()
