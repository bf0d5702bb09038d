"""Reading an image's size without decoding it."""

import zlib

import pytest

from autotune.data import images
from tests.support.inputs import image_bytes


def test_a_png_with_no_rows_is_undecodable():
    png = bytearray(image_bytes("PNG"))
    png[20:24] = bytes(4)
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    with pytest.raises(images.Undecodable, match="height or width of zero"):
        images.dimensions(bytes(png))
