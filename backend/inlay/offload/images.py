"""Making the copy of an image that models and pages are shown. Only a worker process decodes one."""

import io
import re
import struct
import warnings
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, NamedTuple

from inlay.core.errors import BadFile

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "HEIF", "BMP", "TIFF")
LONGEST_SIDE = 1568
"""Providers scale a larger image down themselves, after it has cost its upload."""
MOST_PIXELS = 210_000_000
LARGEST_PNG = 512 * 1024
_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*"
    rb"|....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1|avi[fs])",
    re.DOTALL,
)


class Scaled(NamedTuple):
    name: str
    data: bytes
    media_type: str
    width: int
    height: int
    original_type: str


def is_image(start: bytes) -> bool:
    return bool(_SIGNATURE.match(start))


def scale(file: IO[bytes], name: str) -> Scaled:
    import pillow_heif
    from PIL import Image

    pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # Pillow warns at this, and refuses twice as many.
    file.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as original:
            # A JPEG with a second picture inside, as phones make, is still a JPEG to everyone else.
            kind = "JPEG" if original.format == "MPO" else original.format or ""
            return _encoded(_upright(original), kind, PurePosixPath(name).stem)
    except Image.DecompressionBombError:
        raise BadFile(f"{name} has more than {MOST_PIXELS // 10**6} megapixels. Scale it down.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error):
        raise BadFile(f"The image {name} is damaged or incomplete. Save it again.") from None


def _upright(image: "Image") -> "Image":
    """Scaled, in sRGB and on white, since providers put what is transparent on black."""
    from PIL import Image, ImageCms, ImageOps

    profile, box = image.info.get("icc_profile"), (LONGEST_SIDE, LONGEST_SIDE)
    # A JPEG is decoded at the smallest scale that covers this size, so its shorter side must be the true one.
    width, height = (max(1, side * LONGEST_SIDE // max(image.size)) for side in image.size)
    image.draft(None, (width, height))
    image.load()
    with suppress(OSError, ValueError, SyntaxError, TypeError, struct.error):  # Only its metadata is damaged.
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Converting 16 bits would clip them to white.
        image = image.convert("I").point(lambda value: value / 256).convert("L")
    if image.mode not in ("RGB", "L", "CMYK") or image.has_transparency_data:
        image = image.convert("RGBA")
    image.thumbnail(box, Image.Resampling.LANCZOS)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    # From the pixels alone, so that no metadata can come along.
    return Image.frombytes("RGB", image.size, image.convert("RGB").tobytes())


def _encoded(image: "Image", kind: str, stem: str) -> Scaled:
    """A screenshot stays lossless, unless that makes it large."""
    original_type = f"image/{'heic' if kind == 'HEIF' else kind.lower()}"
    if kind not in ("JPEG", "HEIF"):
        image.save(png := io.BytesIO(), "PNG", compress_level=3)
        if png.tell() <= LARGEST_PNG:
            return Scaled(f"{stem}.png", png.getvalue(), "image/png", *image.size, original_type)
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return Scaled(f"{stem}.jpg", jpeg.getvalue(), "image/jpeg", *image.size, original_type)
