"""Encryption for the batches that a run sets aside."""

import os

import pyarrow as pa


class SpillCipher:
    """Encrypts batches and bytes with a random key that is never stored."""

    def __init__(self) -> None:
        self._key = os.urandom(32)

    def encrypt_batch(self, batch: pa.RecordBatch) -> bytes:
        """Serialise and encrypt a batch."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return self.encrypt(memoryview(sink.getvalue()))

    def decrypt_batch(self, ciphertext: bytes | memoryview) -> pa.RecordBatch:
        """Restore a batch from the result of `encrypt_batch`."""
        return pa.ipc.open_stream(self.decrypt(ciphertext)).read_next_batch()

    def encrypt(self, data: bytes | memoryview) -> bytes:
        """Encrypt with AES-GCM. The result starts with its random nonce."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(12)
        return nonce + AESGCM(self._key).encrypt(nonce, memoryview(data).cast("B"), None)

    def decrypt(self, ciphertext: bytes | memoryview) -> bytes:
        """Authenticate and decrypt the result of `encrypt`."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        view = memoryview(ciphertext).cast("B")
        return AESGCM(self._key).decrypt(view[:12], view[12:], None)
