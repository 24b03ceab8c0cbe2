//! SigLIP 2 itself, against what `transformers` makes of the same weights.

use image::{Rgb, RgbImage};
use serde::Deserialize;

use super::embedder::Embedder;
use crate::backend::BackendPlan;
use crate::backend::cpu::TextTower;
use crate::model::Siglip;

/// What `scripts/siglip_reference.py` writes.
#[derive(Deserialize)]
struct Reference {
    texts: Vec<(String, Vec<f32>)>,
    picture: Vec<f32>,
}

fn assert_agrees(what: &str, ours: &[f32], theirs: &[f32]) {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    let cosine = dot(ours, theirs) / (dot(ours, ours) * dot(theirs, theirs)).sqrt();
    println!("{what}: {cosine:.6}");
    assert!(ours.len() == theirs.len() && cosine > 0.9999, "{what}: {cosine}");
}

#[test]
#[ignore = "downloads 1.5 GB"]
fn siglip2_agrees_with_transformers() {
    let Reference { texts, picture } =
        serde_json::from_str(include_str!("../../tests/it/search/transformers.json")).unwrap();
    let model = Siglip::open(Siglip::NAME.as_ref()).unwrap();
    assert_eq!(model.fingerprint().unwrap(), Siglip::FINGERPRINT);
    let mut tower = TextTower::open(model).unwrap();
    for (text, theirs) in texts {
        assert_agrees(&text, &tower.vector(&text).unwrap(), &theirs);
    }
    let pixel = |x, y| Rgb([x as u8, y as u8, ((x / 16 + y / 16) % 2 * 255) as u8]);
    let mut tower = Embedder::open(Siglip::NAME.as_ref(), None, &BackendPlan::default()).unwrap();
    let ours = tower.embed(&[RgbImage::from_fn(224, 224, pixel)]).unwrap();
    assert_agrees("the picture", &ours[0], &picture);
}
