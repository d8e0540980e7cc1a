import numpy as np

from regraft.model.columns import Texts
from regraft.profiles import Key, digests


def test_the_digest_is_siphash_by_its_published_vectors():
    data = np.arange(15, dtype=np.uint8)
    found = digests(Texts(data, np.zeros(3, np.int64), np.array([1, 8, 15])))
    expected = [0x74F839C593DC67FD, 0x93F5F5799A932462, 0xA129CA6149BE45E5]
    assert found.view(np.uint64).tolist() == expected


def test_the_cipher_is_speck_by_its_published_vector():
    key, plain = Key("1b1a1918131211100b0a090803020100"), np.array([0x3B7265747475432D])
    assert key.encrypt(plain).view(np.uint64).tolist() == [0x8C6FA548454E028B]


def test_hashes_move_between_keys_without_the_values():
    texts = Texts.of(["", *(f"card {number}" for number in range(1000))])
    one, other = Key.of("one"), Key.of("other")
    assert (other.encrypt(one.decrypt(one.hashes(texts))) == other.hashes(texts)).all()
    assert set(one.hashes(texts)) & set(other.hashes(texts)) == {0}
    assert len(set(one.hashes(texts))) == len(texts)


def test_a_key_is_never_shown():
    key = Key.of("secret")
    assert key.material not in repr(key) + key.fingerprint
