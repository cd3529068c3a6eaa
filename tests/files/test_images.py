import io
import zlib

import pytest
from PIL import Image, ImageCms

from inlay.core.errors import BadFile
from inlay.offload.images import is_image, scale
from tests.files.attaching import BLUE, PLACE, RED, noise, photo, picture


def shown(data):
    assert is_image(data[:16])
    scaled = scale(io.BytesIO(data), "a.img")
    image = Image.open(io.BytesIO(scaled.data))
    assert (image.size, image.get_format_mimetype()) == ((scaled.width, scaled.height), scaled.media_type)
    return scaled, image


def near(pixel, color):
    return all(abs(got - wanted) < 25 for got, wanted in zip(pixel, color, strict=True))


@pytest.mark.parametrize("kind", ["JPEG", "HEIF", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_photo_is_turned_upright_and_loses_its_metadata(kind):
    original = photo(kind)
    scaled, image = shown(original)
    assert image.size == (300, 400)
    assert near(image.getpixel((150, 50)), RED) and near(image.getpixel((150, 350)), BLUE)
    assert PLACE.encode() in original and PLACE.encode() not in scaled.data and not image.getexif()


def test_a_large_image_is_scaled_and_only_a_small_one_stays_lossless(monkeypatch):
    phones, decoded, thumbnail = photo(size=(4032, 3024)), [], Image.Image.thumbnail
    monkeypatch.setattr(
        Image.Image, "thumbnail", lambda image, *how: (decoded.append(image.size), thumbnail(image, *how))
    )
    assert shown(phones)[1].size == (1176, 1568)
    assert decoded == [(1512, 2016)]
    assert {shown(picture(kind, (9000, 2)))[1].size for kind in ("PNG", "JPEG")} == {(1568, 1)}
    assert [shown(noise(size))[0].media_type for size in [(50, 50), (700, 700)]] == [
        "image/png",
        "image/jpeg",
    ]


@pytest.mark.parametrize(
    ("kind", "mode", "color", "options", "seen"),
    [
        ("PNG", "RGBA", (0, 0, 0, 0), {}, (255, 255, 255)),
        ("PNG", "LA", (0, 0), {}, (255, 255, 255)),
        ("GIF", "P", 0, {"transparency": 0}, (255, 255, 255)),
        ("PNG", "I;16", 32768, {}, (128, 128, 128)),
        ("BMP", "1", 1, {}, (255, 255, 255)),
        ("JPEG", "CMYK", (0, 255, 255, 0), {}, (255, 0, 0)),
        ("JPEG", "RGB", RED, {"icc_profile": b"damaged", "exif": b"Exif\0\0damaged"}, RED),
        (
            "JPEG",
            "RGB",
            RED,
            {"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()},
            RED,
        ),
    ],
    ids=["clear", "clear grey", "clear palette", "16 bits", "1 bit", "cmyk", "bad metadata", "profile"],
)
def test_colours_of_every_depth_look_as_they_did(kind, mode, color, options, seen):
    image = shown(picture(kind, mode=mode, color=color, **options))[1]
    assert near(image.getpixel((5, 5)), seen) and "icc_profile" not in image.info


@pytest.mark.parametrize("kind", ["JPEG", "HEIF", "PNG", "WEBP", "GIF"])
def test_half_an_image_is_called_damaged(kind):
    whole = photo(kind)
    with pytest.raises(BadFile, match=r"a\.img is damaged"):
        shown(whole[: len(whole) * 2 // 3])


def test_an_image_of_too_many_pixels_is_refused_before_it_is_decoded():
    small = picture()
    header = b"IHDR" + (40_000).to_bytes(4) * 2 + small[24:29]
    with pytest.raises(BadFile, match="210 megapixels"):
        shown(small[:12] + header + zlib.crc32(header).to_bytes(4) + small[33:])
