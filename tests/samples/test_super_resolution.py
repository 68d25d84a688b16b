import io
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image, ImageCms

import acugen

from .support import CAT, SAMPLES

FOLDER = SAMPLES / "super_resolution"


@pytest.fixture(scope="module")
def model():
    return acugen.load(FOLDER / "model.py")


def encode(picture, format="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def upscale(model, picture, format="PNG", **options):
    return Image.open(io.BytesIO(model.upscale(image=encode(picture, format, **options))))


def noise(*shape):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float))


def psnr(picture, original):
    return 10 * np.log10(255**2 / np.mean(difference(picture, original) ** 2))


def test_network_is_small_and_takes_any_size():
    path = FOLDER / "super_resolution.onnx"
    (luma,) = onnx.load(path).graph.input
    assert [axis.dim_param for axis in luma.type.tensor_type.shape.dim[2:]] == ["height", "width"]
    assert path.stat().st_size < 500_000


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_beats_bicubic_on_a_held_out_picture(model, mode):
    original = Image.open(CAT).convert(mode).crop((0, 0, 450, 300))
    small = original.resize((150, 100), Image.Resampling.BICUBIC)
    bicubic = small.resize(original.size, Image.Resampling.BICUBIC)
    assert psnr(upscale(model, small), original) > psnr(bicubic, original) + 0.3


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (257, 2), (256, 256)])
def test_any_size(model, size):
    result = upscale(model, Image.new("RGB", size, (200, 100, 50)))
    assert result.size == (3 * size[0], 3 * size[1])
    assert difference(result, (200, 100, 50)).max() <= 2


@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected_format", "expected_mode", "expected_colour"),
    [
        ("1", 1, "PNG", "PNG", "L", 255),
        ("L", 90, "PNG", "PNG", "L", 90),
        ("L", 90, "JPEG", "JPEG", "L", 90),
        ("LA", (90, 200), "PNG", "PNG", "LA", (90, 200)),
        ("I;16", 30000, "PNG", "PNG", "L", 117),
        ("I;16B", 30000, "TIFF", "PNG", "L", 117),
        ("P", (200, 100, 50), "PNG", "PNG", "RGB", (200, 100, 50)),
        ("P", (200, 100, 50), "GIF", "PNG", "RGB", (200, 100, 50)),
        ("RGB", (200, 100, 50), "JPEG", "JPEG", "RGB", (200, 100, 50)),
        ("RGB", (200, 100, 50), "BMP", "PNG", "RGB", (200, 100, 50)),
        ("RGB", (200, 100, 50), "WEBP", "PNG", "RGB", (200, 100, 50)),
        ("RGBA", (200, 100, 50, 128), "PNG", "PNG", "RGBA", (200, 100, 50, 128)),
        ("CMYK", (55, 155, 205, 0), "JPEG", "JPEG", "RGB", (200, 100, 50)),
    ],
)
def test_any_mode(model, mode, colour, format, expected_format, expected_mode, expected_colour):
    result = upscale(model, Image.new(mode, (8, 6), colour), format)
    assert result.format == expected_format
    assert result.mode == expected_mode
    assert result.size == (24, 18)
    assert difference(result, expected_colour).max() <= 3


def test_alpha_is_enlarged_and_not_sharpened(model):
    picture = noise(20, 30, 4)
    expected = picture.getchannel("A").resize((90, 60), Image.Resampling.BICUBIC)
    assert difference(upscale(model, picture).getchannel("A"), expected).max() == 0


def test_a_transparent_palette_entry_becomes_alpha(model):
    picture = Image.new("P", (20, 10), (200, 100, 50))
    picture.paste(picture.palette.getcolor((0, 0, 255)), (10, 0, 20, 10))
    alpha = upscale(model, picture, transparency=0).getchannel("A")
    assert alpha.getpixel((5, 15)) == 0
    assert alpha.getpixel((55, 15)) == 255


def test_exif_orientation_is_applied_once(model):
    picture = Image.new("L", (40, 20))
    picture.paste(255, (0, 0, 20, 20))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # the left edge is the top
    result = upscale(model, picture, "JPEG", exif=exif)
    assert result.size == (60, 120)
    assert result.getpixel((30, 10)) > 245
    assert result.getpixel((30, 110)) < 10
    assert ExifTags.Base.Orientation not in result.getexif()


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_colour_profile_is_kept(model, format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert upscale(model, noise(4, 4, 3), format, icc_profile=profile).info["icc_profile"] == profile


def test_a_result_too_wide_for_jpeg_is_png(model):
    result = upscale(model, Image.new("L", (22_000, 1)), "JPEG")
    assert result.format == "PNG"
    assert result.size == (66_000, 3)


def test_tiles_leave_no_seams(model):
    """Cutting a strip off the top and left moves the tile borders, and must change nothing away from the cut."""
    picture = noise(300, 530, 3)
    whole = np.asarray(upscale(model, picture))[3 * 17 :, 3 * 17 :]
    cut = np.asarray(upscale(model, picture.crop((17, 17, 530, 300))))
    assert difference(whole, cut)[3 * 4 :, 3 * 4 :].max() <= 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b"", "not a picture", id="empty"),
        pytest.param(b"Dear cat,\n", "not a picture", id="text"),
        pytest.param(CAT.read_bytes()[:20_000], "truncated", id="cut JPEG"),
        pytest.param(encode(noise(64, 64))[:2_000], "truncated", id="cut PNG"),
        pytest.param(encode(Image.new("1", (4097, 4096))), "more than 16,777,216 pixels", id="too large"),
        pytest.param(encode(Image.new("F", (4, 4), 0.5), "TIFF"), "32-bit", id="floats"),
    ],
)
def test_bad_input(model, data, message):
    with pytest.raises(acugen.BadInput, match=message):
        model.upscale(image=data)


# VmHWM, because ru_maxrss would start from the peak of the pytest process.
MEASURE = """
import pathlib, re, sys, time, acugen
model, source, target = map(pathlib.Path, sys.argv[1:])
upscale = acugen.load(model).upscale
start = time.perf_counter()
target.write_bytes(upscale(image=source.read_bytes()))
print(time.perf_counter() - start, re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("mode", "format"), [("RGB", "JPEG"), ("RGBA", "PNG")])
def test_twelve_megapixels_fit_in_a_gigabyte(tmp_path, mode, format):
    """The photo is a mosaic of cats with a little grain, without which the result would compress too well."""
    source, target = tmp_path / "source", tmp_path / "target"
    mosaic = np.tile(np.asarray(Image.open(CAT).convert(mode)), (11, 9, 1))[:3024, :4032]
    mosaic[..., :3] ^= np.asarray(noise(3024, 4032, 3)) % 4
    Image.fromarray(mosaic).save(source, format, quality=95, compress_level=1)
    command = [sys.executable, "-c", MEASURE, FOLDER / "model.py", source, target]
    seconds, kibibytes = map(float, subprocess.check_output(command).split())
    print(f"{format}: {seconds:.1f} s, peak {kibibytes * 1024 / 1e6:.0f} MB, result {target.stat().st_size:,} bytes")
    with Image.open(target) as result:
        assert result.format == format
        assert result.mode == mode
        assert result.size == (12096, 9072)
    assert kibibytes * 1024 < 1e9
