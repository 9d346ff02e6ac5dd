"""Messages with a Schema Registry header, in Avro or JSON, to plain JSON messages."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer

from monitor.events.batch import Chunk, MessageChunk, Reject
from monitor.events.columns import utf8_or_nul
from monitor.events.reasons import Reason
from monitor.events.rejects import excerpt
from monitor.sources.broker.client import TIMEOUT, BrokerErrors
from monitor.sources.broker.source import Places
from monitor.tls import is_certificate_error

_HEADER_BYTES = 5  # A zero, and the schema's id.
_NO_SUCH_SCHEMA = 40403
# The source tries again itself, and every schema is asked for once, so none may be forgotten.
_DEFAULTS = {"timeout": TIMEOUT, "max.retries": 0, "cache.capacity": 1_000_000}
_AS_IT_IS = {"validate": False, "subject.name.strategy": lambda *_: None}

_Deserialise = Callable[[bytes], bytes]


class RegistryReader:
    """Other messages pass as they are.

    If the registry cannot be asked, the whole read fails, and is made again from the stored
    position. No error quotes the client, whose messages may hold credentials.
    """

    def __init__(self, options: Mapping[str, Any], errors: BrokerErrors) -> None:
        self._errors, self._name = errors, f"the schema registry at {options['url']}"
        try:
            self._client = SchemaRegistryClient({**_DEFAULTS, **options})
        except (ValueError, TypeError, OSError) as error:
            cause = f"`schema_registry` is not accepted ({error})"
            raise errors.mistake(cause, "see the options of SchemaRegistryClient") from None
        avro = AvroDeserializer(self._client)
        # The payload is left as bytes for the decoder, which also judges what it holds.
        json: Any = JSONDeserializer("{}", conf=_AS_IT_IS, json_decode=bytes)
        self._by_type: dict[str, _Deserialise] = {
            "AVRO": lambda body: orjson.dumps(avro(body), default=_as_text),
            "JSON": json,
        }
        self._types: dict[int, str] = {}  # By schema id.
        self._has_read = False

    def close(self) -> None:
        self._client.close()

    def check(self) -> None:
        """Raise unless the registry answers."""
        with self._asking():
            self._client.get_schema_types()

    def read(self, chunks: Sequence[MessageChunk]) -> list[Chunk]:
        return [each for chunk in chunks for each in self._read(chunk)]

    def _read(self, chunk: MessageChunk) -> Iterator[Chunk]:
        bodies: list[bytes] = []
        kept: list[int] = []
        refused: dict[str, list[int]] = defaultdict(list)
        unknown: set[int] = set()
        for index, body in enumerate(chunk.bodies):
            plain = self._deserialised(body, unknown) if _has_header(body) else body
            if isinstance(plain, str):
                refused[plain].append(index)
            else:
                bodies.append(plain)
                kept.append(index)
        self._has_read = self._has_read or any(bodies)
        if unknown and not self._has_read:
            # Likelier the wrong registry than bad messages, and refusing them would lose them all.
            cause = f"{self._name} has no schema with the id {min(unknown)}"
            raise self._errors.mistake(cause, "name the registry that the producers use")
        if bodies:
            yield MessageChunk(chunk.origin, bodies, Places(chunk.places.__getitem__, kept))
        for detail, (first, *others) in refused.items():
            place, text = f"{chunk.origin}:{chunk.places[first]}", excerpt(chunk.bodies[first])
            yield Reject(Reason.MALFORMED.value, place, text, detail, 1 + len(others))

    def _deserialised(self, body: bytes, unknown: set[int]) -> bytes | str:
        """The message as JSON, or what is wrong with it."""
        number = int.from_bytes(body[1:_HEADER_BYTES])
        if number not in self._types and (number in unknown or not self._fetch(number)):
            unknown.add(number)
            return f"its header names the schema {number}, which {self._name} does not have"
        kind = self._types[number]
        if kind not in self._by_type:
            return f"its schema {number} is {kind}, which is not read: produce Avro or JSON"
        try:
            return self._by_type[kind](body)
        except Exception as error:  # Bytes that do not fit a schema can raise nearly anything.
            return f"it does not fit its {kind} schema {number} ({type(error).__name__})"

    def _fetch(self, number: int) -> bool:
        """Get a schema into the client's cache, so that deserialising asks the registry nothing."""
        with self._asking():
            try:
                schema = self._client.get_schema(number)
            except SchemaRegistryError as error:
                if error.error_code == _NO_SUCH_SCHEMA:
                    return False
                raise
            kind = schema.schema_type or "AVRO"
            if kind == "AVRO":
                self._fetch_references(schema)
        self._types[number] = kind
        return True

    def _fetch_references(self, schema: Schema) -> None:
        for reference in schema.references or ():
            subject, version = reference.subject or "", reference.version or 1
            self._fetch_references(self._client.get_version(subject, version, True).schema)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except SchemaRegistryError as error:
            cause = f"{self._name} answered with the status {error.http_status_code}"
            if error.http_status_code in (401, 403):
                raise self._errors.refused(cause) from None
            raise self._errors.unavailable(cause) from None
        except Exception as error:  # Of the network, of OAuth, or on an answer that is no schema.
            cause = f"{self._name} cannot be asked ({type(error).__name__})"
            if is_certificate_error(error):
                cause = f"{self._name} has a certificate that is not trusted: set ssl.ca.location"
            raise self._errors.unavailable(cause) from None


def _has_header(body: bytes) -> bool:
    return len(body) > _HEADER_BYTES and body[0] == 0


def _as_text(value: object) -> str:
    """Avro's bytes and decimals, which JSON lacks."""
    return utf8_or_nul(value) if isinstance(value, bytes) else str(value)
