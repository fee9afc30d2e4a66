"""Crypto bdevs, and what they must leave on their bases, worked out without the target's code."""

import random
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def disk_key(seed, size=64):
    """The data key, and then the tweak key."""
    return random.Random(seed).randbytes(size)


def halves(key):
    middle = len(key) // 2
    return {"cipher": "AES_XTS", "key": key[:middle].hex(), "key2": key[middle:].hex()}


def encrypted(key, data, lba=0, block_size=512, layout="software"):
    def block(number):
        words = (0, lba + number) if layout == "software" else (lba + number, 0)
        cipher = Cipher(algorithms.AES(key), modes.XTS(struct.pack("<QQ", *words)))
        return cipher.encryptor().update(data[number * block_size : (number + 1) * block_size])

    return b"".join(map(block, range(len(data) // block_size)))


def give_key(target, key, name="dek", **options):
    assert target.rpc("accel_crypto_key_create", name=name, **halves(key), **options) is True


def add_crypto(target, base, name="safe", key_name="dek"):
    assert target.rpc("bdev_crypto_create", base_bdev_name=base, name=name, key_name=key_name) == name
    return name
