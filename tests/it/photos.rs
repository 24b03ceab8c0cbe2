//! JPEG as photos and as video, on all cores and on the GPU.

use std::io::Cursor;

use framepipe::config::{BackendChoice, DecoderChoice};
use framepipe::{Config, Picture, Pipeline};
use image::{DynamicImage, ImageFormat, Rgb, RgbImage};

use crate::library::{Keeper, delivery};
use crate::support::{Scratch, corpus, onnx, with_model};

fn jpeg(picture: impl Into<DynamicImage>) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, ImageFormat::Jpeg).unwrap();
    file.into_inner()
}

/// No two of its corners are alike.
fn gradient(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| {
        Rgb([(x * 255 / width) as u8, (y * 255 / height) as u8, 60])
    })
}

fn turned(file: &[u8], orientation: u8) -> Vec<u8> {
    let exif = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [&file[..2], exif, &[orientation], &[0; 6], &file[2..]].concat()
}

/// The source's pictures, and its decoder's name.
fn pictures(uri: &str, model: &str, config: Config) -> (Vec<Picture>, Option<String>) {
    let (sender, messages) = std::sync::mpsc::channel();
    let builder = Pipeline::builder().config(config).model(model).source(uri);
    let summary = builder.sink(Keeper(sender)).build().unwrap().run().unwrap();
    let frames = messages.iter().filter_map(delivery).map(|it| it.frame.clone().unwrap());
    (frames.map(|it| it.to_picture().unwrap()).collect(), summary.sources[0].decoder.clone())
}

#[test]
fn photos_and_plain_motion_jpeg_keep_their_order_on_several_threads() {
    let scratch = with_model(onnx::spotter());
    let greys = Vec::from_iter((0..70_u32).map(|number| (number * 37) as u8));
    let flat = |side, grey| jpeg(RgbImage::from_pixel(side, 24, Rgb([grey; 3])));
    scratch.sh("mkdir photos");
    for (number, &grey) in greys.iter().enumerate() {
        // A wide one takes longer than those after it.
        scratch.write(&format!("photos/{number}.jpg"), flat([2000, 16, 40][number % 3], grey));
    }
    scratch.write("a.mjpeg", Vec::from_iter(greys.iter().flat_map(|&grey| flat(400, grey))));
    let path = |name| scratch.path(name).display().to_string();
    for source in ["photos", "a.mjpeg"] {
        let mut config = Config::default();
        (config.backend, config.split) = (BackendChoice::Cpu, (source != "photos").then_some(3));
        let (found, _) = pictures(&path(source), &path("model.onnx"), config);
        assert_eq!(found.len(), greys.len(), "{source}");
        assert!(
            found.iter().zip(&greys).all(|(it, grey)| it.rgb()[0].abs_diff(*grey) <= 2),
            "{source}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_jpeg_pictures_are_turned_and_coloured_as_the_cpus() {
    let scratch = Scratch::new();
    scratch.sh(&format!("mkdir photos; cp {}/* photos", corpus("images")));
    let plain = jpeg(gradient(333, 201));
    for orientation in 1..=8 {
        scratch.write(&format!("photos/turned{orientation}.jpg"), turned(&plain, orientation));
    }
    scratch.write("photos/grey.jpg", jpeg(DynamicImage::from(gradient(333, 201)).into_luma8()));
    scratch.write("photos/dot.jpg", jpeg(gradient(1, 1)));
    scratch.write("photos/wide.jpg", jpeg(gradient(8192, 17)));
    scratch.write("photos/cut.jpg", &plain[..plain.len() / 2]);
    scratch.write("photos/header.jpg", &plain[..100]);
    gradient(50, 30).save(scratch.path("photos/png.png")).unwrap();
    scratch.write("a.mjpeg", plain.repeat(40));
    let videos = ["I420", "Y42B", "GRAY8"].map(|format| {
        let raw = format!("video/x-raw,format={format},width=334,height=202");
        format!("gst:videotestsrc num-buffers=3 pattern=smpte75 ! {raw} ! jpegenc")
    });
    let files = ["photos", "a.mjpeg"].map(|name| scratch.path(name).display().to_string());
    let mut faults = Vec::new();
    for uri in [&files[..], &videos, &[corpus("formats/test_mjpg_codec.mkv")]].concat() {
        let [(cpu, _), (gpu, name)] =
            [DecoderChoice::Software, DecoderChoice::Hardware].map(|decoder| {
                let mut config = Config::default();
                (config.backend, config.decoder) = (BackendChoice::Tensorrt, decoder);
                pictures(&uri, &corpus("engines/yolox_nano_dynamic.b16.engine"), config)
            });
        assert_eq!((gpu.len(), name.as_deref()), (cpu.len(), Some("nvjpeg")), "{uri}");
        for (number, (cpu, gpu)) in cpu.iter().zip(&gpu).enumerate() {
            // The CPU smooths a photo's colour between its samples.
            let gaps = cpu.rgb().iter().zip(gpu.rgb()).map(|(a, b)| f64::from(a.abs_diff(*b)));
            let gap = gaps.sum::<f64>() / cpu.rgb().len() as f64;
            if cpu.size() != gpu.size() || gap > 2.0 {
                faults.push(format!("{uri}, {number}: {} and {}, {gap}", cpu.size(), gpu.size()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
