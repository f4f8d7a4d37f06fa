"""A result plays as its source does, according to an independent ffmpeg."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from rainrig_core import Clip, Rain, rain_files
from rainrig_core.media.video.reader import VideoReader
from rainrig_core.media.video.writer import VideoWriter
from rainrig_core.metrics import psnr
from tests.support import SHARED_DATA, RecordingProgress, requires_real_data
from tests.support.videos import (
    copy_video,
    create_clip,
    decode_with_ffmpeg,
    get_display_aspect,
    probe_video,
    read_frames,
    requires_ffmpeg,
    run_ffmpeg,
)

pytestmark = requires_ffmpeg

HDR = "-pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc"
HDR_METADATA = (
    "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
)
CLIPS = {
    "untagged.mp4": "",
    "bt709.mp4": "-colorspace bt709 -color_primaries bt709 -color_trc bt709",
    "bt2020.mp4": "-colorspace bt2020nc -color_primaries bt2020 -color_trc bt2020-10",
    "full_range.mp4": "-pix_fmt yuvj420p -colorspace bt709",
    "full_range.webm": "-color_range pc -colorspace bt709 -deadline realtime",
    "vp8.webm": "-c:v libvpx -colorspace bt470bg",
    "ten_bits.mp4": "-pix_fmt yuv420p10le",
    "hlg.mov": f"-c:v libx265 {HDR} arib-std-b67",
    "pq.mkv": f"{HDR} smpte2084",
    "prores.mov": "-c:v prores_ks -pix_fmt yuv422p10le",
    "mjpeg.avi": "-c:v mjpeg -pix_fmt yuvj422p -q:v 3",
    "b_frames.avi": "-c:v mpeg4 -bf 2 -q:v 3",
    "h264.avi": "-c:v libx264",
    "grey.mkv": "-c:v ffv1 -pix_fmt gray",
    "rgb.mov": "-c:v png -pix_fmt rgb24",
    "palette.avi": "-c:v rawvideo -pix_fmt pal8",
    "noisy.mkv": "-c:v ffv1 -vf noise=alls=20:allf=t",
    "odd.mkv": "-c:v ffv1 -vf scale=95:63,setsar=1",
    "odd_height.mkv": "-c:v ffv1 -vf scale=96:63,setsar=1",
    "anamorphic.mp4": "-vf setsar=4/3",
    "anamorphic.mkv": "-c:v mjpeg -pix_fmt yuvj420p -aspect 2",
    "variable_rate.mp4": "-vf settb=1/1000,setpts=N*N*7+N*33 -fps_mode passthrough "
    "-enc_time_base 1/1000",
    "late_start.mp4": "-output_ts_offset 2.5",
    "late_start.mkv": "-output_ts_offset 2.5",
    "late_start.ts": "-c:v libx264 -output_ts_offset 3600",
    "top_field_first.mts": "-c:v libx264 -flags +ildct -vf setfield=tff",
    "bottom_field_first.mpg": "-c:v mpeg2video -flags +ildct+ilme -top 0 -q:v 2 -r 25",
    "stream.flv": "-c:v libx264",
    "windows.wmv": "-q:v 3",
}


def assert_same_playback(source, result=Path("out.mp4")):
    expected, actual = decode_with_ffmpeg(source), decode_with_ffmpeg(result)
    assert actual.shape == expected.shape
    assert psnr(np.vstack(actual), np.vstack(expected), "rgb") >= 45
    expected, actual = probe_video(source), probe_video(result)
    assert get_display_aspect(actual) == get_display_aspect(expected)
    times_s = np.array(expected["times_s"])
    if source.suffix not in (".mp4", ".mov", ".mkv", ".webm"):
        times_s += actual["times_s"][0] - times_s[0]
        assert actual["times_s"][0] < 0.25
    is_known = ~np.isnan(times_s)
    assert np.array(actual["times_s"])[is_known] == pytest.approx(times_s[is_known], abs=1e-4)
    return expected, actual


@pytest.mark.parametrize("name", CLIPS)
def test_result_has_the_pixels_times_and_tags_of_its_source(name):
    source = create_clip(name, CLIPS[name])
    assert copy_video(source) == []
    expected, actual = assert_same_playback(source)
    if name not in ("rgb.mov", "palette.avi"):
        for key in ("color_space", "color_primaries", "color_transfer"):
            assert actual["video"].get(key) == expected["video"].get(key)
        assert (actual["video"].get("color_range") == "pc") == (
            expected["video"].get("color_range") == "pc"
        )
    assert ("10" in actual["video"]["pix_fmt"]) == ("10" in expected["video"]["pix_fmt"])
    for key in ("interlaced_frame", "top_field_first"):
        assert {frame[key] for frame in actual["frames"]} == {expected["frames"][0][key]}
    frames, clip = read_frames(source), Clip(source)
    assert clip.list_timestamps() == [frame.timestamp_s for frame in frames]
    if "anamorphic" not in name:
        for frame in (frames[-1], frames[0], frames[5], frames[4]):
            assert np.array_equal(clip.read_frame_at(frame.timestamp_s), frame.image)


@requires_real_data
def test_real_footage_keeps_45_db_and_its_sound():
    run_ffmpeg("-i", SHARED_DATA / "video/solidWhiteRight.mp4", "-t 1 -c copy in.mp4")
    assert copy_video("in.mp4") == []
    assert_same_playback(Path("in.mp4"))
    assert decode_audio("out.mp4") == decode_audio("in.mp4")


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("x_sign", "y_sign"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_display_matrix_is_applied(is_transposed, x_sign, y_sign):
    source = create_clip("in.mp4", "-vf setsar=4/3", duration_s=0.2)
    stored = read_frames(source)[0].image
    data = bytearray(source.read_bytes())
    x, y = x_sign << 16, y_sign << 16
    matrix = (0, y, 0, x, 0) if is_transposed else (x, 0, 0, 0, y)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *matrix)
    source.write_bytes(data)
    expected = (stored.swapaxes(0, 1) if is_transposed else stored)[::y_sign, ::x_sign]
    assert np.array_equal(read_frames(source)[0].image, expected)
    assert Clip(source).read_frame_at(0).shape[:2] == ((128, 64) if is_transposed else (64, 128))
    assert copy_video(source) == []
    assert_same_playback(source)


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("rotation_deg", [90, 270])
def test_rotated_422_keeps_its_chroma_and_its_result_plays_upright(rotation_deg, lossless):
    stored = create_clip("stored.mp4", "-pix_fmt yuv422p", duration_s=0.2)
    run_ffmpeg("-i", stored, f"-c copy -metadata:s:v rotate={rotation_deg} in.mp4")
    assert copy_video("in.mp4") == []
    assert assert_same_playback(Path("in.mp4"))[1]["video"]["pix_fmt"] == "yuv422p"

    with (
        VideoReader(Path("in.mp4")) as reader,
        VideoWriter(Path("marked.mp4"), reader, lossless=lossless) as writer,
    ):
        for frame in reader:
            image = np.zeros_like(frame.image)
            image[:16, :32] = 255
            writer.write_frame(writer.convert_result(frame, image))
    assert psnr(decode_with_ffmpeg(Path("marked.mp4"))[-1], image) > 40


def test_container_cropping_is_applied():
    source = create_clip("in.mp4", duration_s=0.2)
    stored = decode_with_ffmpeg(source)
    data = bytearray(source.read_bytes())
    clean_aperture = struct.pack(">I4s8i", 40, b"clap", 80, 1, 40, 1, 4, 1, -2, 1)
    position = data.rindex(b"pasp") - 4
    for box in (b"avc1", b"stsd", b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        offset = data.rindex(box, 0, position) - 4
        struct.pack_into(">I", data, offset, struct.unpack_from(">I", data, offset)[0] + 40)
    source.write_bytes(data[:position] + clean_aperture + data[position:])
    assert copy_video(source) == []
    assert psnr(decode_with_ffmpeg(Path("out.mp4"))[1], stored[1, 10:50, 12:92], "rgb") >= 45


def decode_audio(name, track=0):
    return run_ffmpeg(f"-i {name} -map 0:a:{track} -f s16le -")


def get_audio_lead_s(probe):
    audio = next(stream for stream in probe["streams"] if stream["codec_type"] == "audio")
    return probe["times_s"][0] - float(audio.get("start_time", 0))


@pytest.mark.parametrize(
    ("name", "options", "expected_codec"),
    [
        ("in.mp4", "-c:a aac", "aac"),
        ("in.mov", "-c:a aac -af asetpts=PTS+0.3/TB", "aac"),
        ("in.mkv", "-c:a aac -vf setpts=PTS+0.3/TB -fps_mode passthrough", "aac"),
        ("in.ts", "-c:v libx264 -c:a aac", "aac"),
        ("in.mts", "-c:v libx264 -c:a ac3 -ac 6", "ac3"),
        ("in.webm", "-deadline realtime -c:a libopus", "opus"),
        ("in.webm", "-deadline realtime -c:a libvorbis", "flac"),
        ("in.avi", "-c:a libmp3lame", "mp3"),
        ("in.avi", "-c:a adpcm_ima_wav -ar 16000", "flac"),
        ("in.avi", "-c:a pcm_mulaw -ar 8000", "flac"),
        ("in.mov", "-c:a pcm_s24be -ac 4", "flac"),
        ("in.mkv", "-c:a pcm_s16le -ac 2", "flac"),
    ],
)
def test_audio_is_kept_in_sync(name, options, expected_codec):
    assert copy_video(create_clip(name, options, audio=True)) == []
    expected, actual = assert_same_playback(Path(name))
    assert actual["streams"][1]["codec_name"] == expected_codec
    assert get_audio_lead_s(actual) == pytest.approx(get_audio_lead_s(expected), abs=0.01)
    before, after = (np.frombuffer(decode_audio(n), np.int16) for n in (name, "out.mp4"))
    assert abs(len(after) - len(before)) < 1024
    if expected_codec == "opus":  # Matroska rounds its start to 1 ms, which shifts the samples
        assert (
            len({run_ffmpeg(f"-i {n} -map 0:a -c copy -f data -") for n in (name, "out.mp4")}) == 1
        )
    else:  # FFmpeg's versions round ADPCM differently
        length, tolerance = min(len(before), len(after)), 16 if "adpcm" in options else 1
        assert np.abs(after[:length] - before[:length].astype(int)).max() <= tolerance


def test_every_audio_track_is_kept_and_a_lost_track_is_named():
    Path("text.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\n50 km/h\n")
    options = (
        "-i text.srt -map 0 -map 1 -map 1 -map 2 -c:a:0 pcm_s16le -c:a:1 ac3 "
        "-metadata:s:a:1 language=fra -disposition:a:0 0 -disposition:a:1 default"
    )
    run_ffmpeg("-i", create_clip("video.mp4"), "-f lavfi -i sine=duration=3", options, "in.mkv")
    assert copy_video("in.mkv", progress=(progress := RecordingProgress())) == []
    assert progress.warnings == ["in.mkv: its result has no subtitle track 3."]
    track = probe_video(Path("out.mp4"))["streams"][2]
    assert (track["tags"]["language"], track["disposition"]["default"]) == ("fra", 1)
    assert decode_audio("out.mp4") == decode_audio("in.mkv")


def test_frames_that_an_edit_list_hides_stay_hidden():
    run_ffmpeg("-ss 0.7 -i", create_clip("long.mp4", duration_s=2, audio=True), "-c copy in.mp4")
    assert copy_video("in.mp4") == []
    assert len(assert_same_playback(Path("in.mp4"))[1]["times_s"]) == 13
    assert len(Clip(Path("in.mp4")).list_timestamps()) == 13
    assert decode_audio("out.mp4") == decode_audio("in.mp4")


@pytest.mark.parametrize(("size", "bar_width"), [("48x32", 0), ("32x32", 16)])
def test_concatenated_recordings_of_two_sizes_play_in_sequence(size, bar_width):
    parts = [
        create_clip(f"{index}.ts", "-c:v libx264 -c:a aac", size=part_size, audio=True).read_bytes()
        for index, part_size in enumerate(["96x64", size])
    ]
    Path("in.ts").write_bytes(b"".join(parts))
    assert copy_video("in.ts", progress=(progress := RecordingProgress())) == []
    assert "fitted into 96x64" in progress.warnings[0]
    assert np.diff(probe_video(Path("out.mp4"))["times_s"]) == pytest.approx([0.1] * 19, abs=0.06)
    assert len(decode_audio("out.mp4")) == pytest.approx(len(decode_audio("in.ts")), rel=0.03)
    last_frame = decode_with_ffmpeg(Path("out.mp4"))[-1]
    assert np.flatnonzero(last_frame.mean((0, 2)) > 20)[0] == pytest.approx(bar_width, abs=1)
    clip = Clip(Path("in.ts"))
    assert psnr(clip.read_frame_at(clip.list_timestamps()[-1]), last_frame) > 35


def test_untagged_hd_is_read_as_bt709_and_stays_untagged():
    run_ffmpeg(
        "-f lavfi -i color=0x1EC81E:1280x16:d=0.1,format=rgb24",
        "-vf scale=out_color_matrix=bt709 -pix_fmt yuv420p in.mp4",
    )
    assert read_frames(Path("in.mp4"))[0].image[0, 0] == pytest.approx([30, 200, 30], abs=3)
    assert copy_video("in.mp4") == []
    assert "color_space" not in assert_same_playback(Path("in.mp4"))[1]["video"]


@pytest.mark.parametrize(("transfer", "white"), [("arib-std-b67", 0.75), ("smpte2084", 0.58)])
def test_hdr_is_tone_mapped_for_models_and_restored_in_the_result(transfer, white):
    signal = f"geq=lum={64 + 876 * white}*X/95:cb=512:cr=512"
    options = f"-vf format=yuv420p10le,{signal} -c:v libx265 {HDR} {transfer} -x265-params"
    source = create_clip("in.mp4", f"{options} {HDR_METADATA}:max-cll=1000,400", duration_s=0.2)
    assert read_frames(source)[0].image[0, -1] == pytest.approx([225] * 3, abs=4)
    rain_files(source, "out.mp4", Rain(preset="mud", coverage=0.1, mist=0, smears=0))
    before, after = (decode_with_ffmpeg(Path(name)).astype(int) for name in ("in.mp4", "out.mp4"))
    assert np.median(np.abs(after - before)) <= 1 < np.abs(after - before).max()
    probe = probe_video(Path("out.mp4"))
    assert probe["video"]["color_transfer"] == transfer
    assert (
        b"mastering-display=" + HDR_METADATA.split("=")[1].encode() in Path("out.mp4").read_bytes()
    )


def test_lossless_result_holds_the_exact_pixels():
    source = create_clip("in.mkv", "-c:v ffv1 -vf scale=95:63")
    assert copy_video(source, lossless=True) == []
    expected = [frame.image for frame in read_frames(source)]
    assert np.array_equal(decode_with_ffmpeg(Path("out.mp4")), expected)
    assert np.array_equal([frame.image for frame in read_frames(Path("out.mp4"))], expected)


PLAY_SCRIPT = """async () => {
    const video = document.querySelector("video");
    video.muted = true;
    video.currentTime = 0;
    const ended = new Promise((resolve, reject) => {
        video.onended = resolve;
        video.onerror = () => reject(video.error.message);
    });
    await video.play();
    await ended;
    return [video.videoWidth, video.videoHeight, video.webkitAudioDecodedByteCount > 0];
}"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_results_play_in_chromium():
    sizes = {"untagged.mp4": [96, 64], "anamorphic.mp4": [128, 64], "odd.mkv": [95, 63]}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        for name in (*sizes, "hlg.mov", "mjpeg.avi"):
            source = create_clip(name, CLIPS[name], duration_s=0.3, audio=True)
            copy_video(source, result := Path(f"{name}.mp4"))
            page.goto(result.absolute().as_uri())
            assert page.evaluate(PLAY_SCRIPT) == [*sizes.get(name, [96, 64]), True]
        browser.close()
