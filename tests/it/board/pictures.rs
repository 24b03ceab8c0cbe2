//! Pictures of 16 bits, and formats that are not read.

use crate::cameras::servers::web_server;
use crate::formats::{ECHO, ON_CPU, echo, pattern, scratch, seen};

#[test]
fn a_thermal_cameras_narrow_range_is_seen_as_the_same_picture_in_8_bits() {
    let scratch = scratch();
    // A ramp from black to white, which the model sees in full, with a dead and a hot pixel.
    scratch.sh("F='ffmpeg -v error'
        $F -f lavfi -i 'nullsrc=s=256x64,format=gray,geq=X' -frames:v 1 plain.png
        scene() { echo \"nullsrc=s=256x64:d=0.08,format=gray16le,geq='if(Y,$1,65535*eq(X,1)+$1*gt(X,1))'\"; }
        for name in a.tiff a.png; do $F -f lavfi -i $(scene '(29000+7*X)') -frames:v 1 $name; done
        $F -f lavfi -i $(scene '(16*X+1)') -frames:v 1 twelve.png
        $F -f lavfi -i $(scene '(256*X+1)') -frames:v 1 photo.png
        $F -i a.png -pix_fmt rgb48be colour.png
        $F -f lavfi -i $(scene '(7000+3*X)') -c:v png a.mov
        $F -f lavfi -i $(scene '(7000+3*X)') -f rawvideo a.raw");
    let plain = seen(&echo(&scratch, "plain.png")[0]);
    let camera = "gst:filesrc location=a.raw ! rawvideoparse format=gray16-le width=256 height=64";
    for source in ["a.tiff", "a.png", "twelve.png", "photo.png", "colour.png", "a.mov", camera] {
        let results = echo(&scratch, source);
        let found = seen(results.last().unwrap());
        let gap = found.iter().zip(&plain).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(gap < 2.0, "{source}: {gap}");
    }
}

#[test]
fn the_further_pages_of_a_tiff_are_not_passed_over_quietly() {
    let scratch = scratch();
    pattern(&scratch, "32x32", 1, "-pix_fmt rgb24 one.tiff");
    let mut tiff = std::fs::read(scratch.path("one.tiff")).unwrap();
    let first = u32::from_le_bytes(tiff[4..8].try_into().unwrap()) as usize;
    let next = first + 2 + 12 * usize::from(tiff[first]);
    let second = (tiff.len() as u32).to_le_bytes();
    tiff.extend_from_within(first..next + 4);
    tiff[next..next + 4].copy_from_slice(&second);
    scratch.write("two.tiff", tiff);
    assert_eq!(echo(&scratch, "one.tiff").len(), 1);
    scratch.run(&format!("{ECHO} {ON_CPU} two.tiff")).ends(0, &["two.tiff: it has several pages"]);
}

#[test]
fn a_picture_that_is_not_read_is_named_alone_and_in_a_folder() {
    let scratch = scratch();
    scratch.sh("mkdir photos");
    pattern(&scratch, "32x32", 1, "photos/a.jpg");
    pattern(&scratch, "32x32", 1, "-f image2 -c:v tiff -pix_fmt rgb24 photos/e.NEF");
    let boxed =
        |brands: &str| [b"\0\0\0\x18ftyp", brands.as_bytes(), b"\0\0\0\x40meta", &[0; 56]].concat();
    scratch.write("photos/b.jpg", boxed("heic\0\0\0\0mif1heic"));
    scratch.write("photos/c", boxed("mif1\0\0\0\0avifmiaf"));
    scratch.write("photos/d.jxl", [&[0xff, 0x0a][..], &[7; 99]].concat());
    let folder = scratch.run(&format!("{ECHO} {ON_CPU} photos")).success();
    assert_eq!(folder.results().len(), 1);
    for (name, format) in
        [("b.jpg", "HEIC"), ("c", "AVIF"), ("d.jxl", "JPEG XL"), ("e.NEF", "camera RAW")]
    {
        assert!(folder.stderr.contains(&format!("{name}: skipped: {format}")), "{}", folder.stderr);
        scratch
            .run(&format!("{ECHO} {ON_CPU} photos/{name}"))
            .ends(1, &[&format!("{name}: {format}")]);
    }
}

#[test]
fn a_codec_that_is_not_read_in_flv_is_named_in_a_file_and_a_stream() {
    let scratch = scratch();
    let tag = |kind: u8, body: &[u8]| {
        let [_, size @ ..] = (body.len() as u32).to_be_bytes();
        [&[kind][..], &size, &[0; 7], body, &(body.len() as u32 + 11).to_be_bytes()].concat()
    };
    for (start, codec) in [(b"\x1c\0\0\0\0", "H.265"), (b"\x90vp09", "VP9")] {
        let (sound, video) = (tag(8, &[0x72; 9000]), tag(9, &[&start[..], &[1; 99]].concat()));
        let flv = [&b"FLV\x01\x05\0\0\0\x09\0\0\0\0"[..], &sound, &video].concat();
        scratch.write("a.flv", &flv);
        let server = web_server(move |_, _, out| {
            out.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &flv[..]].concat())
        });
        for source in ["a.flv".to_owned(), format!("http://{server}/flv")] {
            scratch
                .run(&format!("{ECHO} {ON_CPU} {source}"))
                .ends(1, &[codec, "in FLV is not read"]);
        }
    }
}
