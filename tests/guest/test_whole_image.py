"""An image is whole only with all of its bytes."""

import io

import pytest
from guest.files.whole_image import is_whole

Image = pytest.importorskip("PIL.Image", reason="rig: needs Pillow")


def encoded(form, **options):
    out = io.BytesIO()
    Image.effect_noise((24, 24), 90).convert("RGB").save(out, form, **options)
    return out.getvalue()


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("PNG", {}),
        ("JPEG", {}),
        ("JPEG", {"progressive": True, "exif": b"Exif\0\0\xff\xda\0\2\xff\xd9"}),
        ("GIF", {"save_all": True, "append_images": [Image.new("RGB", (24, 24))]}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_no_start_of_an_image_is_whole(form, options):
    data = encoded(form, **options)
    assert is_whole(data) and is_whole(data + b"trailing bytes")
    assert not any(is_whole(data[:length]) for length in range(len(data)))


def test_a_png_with_a_hole_is_not_whole():
    data = encoded("PNG")
    assert not is_whole(data[:100] + bytes(20) + data[120:])
