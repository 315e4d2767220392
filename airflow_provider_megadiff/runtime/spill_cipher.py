"""Encryption for the batches that a run sets aside."""

import os

import pyarrow as pa


class SpillCipher:
    """Turns batches into bytes and back, under a key that lives only in memory."""

    def __init__(self) -> None:
        self._key = os.urandom(32)

    def seal(self, batch: pa.RecordBatch) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return self.encrypt(memoryview(sink.getvalue()))

    def open(self, sealed: bytes | memoryview) -> pa.RecordBatch:
        return pa.ipc.open_stream(self.decrypt(sealed)).read_next_batch()

    def encrypt(self, data: bytes | memoryview) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(12)
        return nonce + AESGCM(self._key).encrypt(nonce, memoryview(data).cast("B"), None)

    def decrypt(self, sealed: bytes | memoryview) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        view = memoryview(sealed).cast("B")
        return AESGCM(self._key).decrypt(view[:12], view[12:], None)
