//! What a model's file says beyond its tensors. The keys are Ultralytics': an engine's prefix holds
//! them as JSON, and an ONNX file as Python's text form of each value.

use std::collections::BTreeMap;
use std::str::Chars;

use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::base::geometry::Size;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metadata {
    /// `detect`, `segment`, `pose`, `classify` and so on. YOLOv5 writes none.
    pub task: Option<String>,
    /// The class of the last layer, in recent exports.
    pub head: Option<String>,
    /// In lower case. It names the architecture.
    pub description: String,
    pub names: Option<Vec<String>>,
    pub imgsz: Option<Size>,
    pub stride: Option<u32>,
    pub channels: Option<u32>,
    /// The number of keypoints, and the values in each.
    pub keypoints: Option<[usize; 2]>,
    /// The graph removes duplicate boxes itself.
    pub end_to_end: bool,
    /// The program that wrote an ONNX file.
    pub producer: String,
    /// By name, the outputs whose last layer shows what they hold. An engine shows none.
    pub endings: BTreeMap<String, Ending>,
    /// An export with `nms=True` leaves the frames of a batch after this many empty.
    pub largest_batch: Option<usize>,
    /// Its batch is open, but TensorRT takes far too long to build it so.
    pub fixed_engine_batch: bool,
    /// RF-DETR's names, which may leave classes out.
    pub names_by_number: Option<BTreeMap<usize, String>>,
}

/// What an output's last layer makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Logits,
    Softmax,
    /// Or several softmaxes side by side: the scores do not add up to 1.
    Sigmoid,
}

impl Metadata {
    pub fn from_onnx(entries: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let parsed = entries.map(|(key, text)| {
            let value = serde_json::from_str(&text)
                .or_else(|_| serde_json::from_str(&python_to_json(&text)));
            (key, value.unwrap_or(Value::String(text)))
        });
        Self::from_json(&parsed.collect())
    }

    pub fn from_json(keys: &Map<String, Value>) -> Result<Self> {
        let text = |key| keys.get(key).and_then(Value::as_str).map(str::to_owned);
        let number = |key| keys.get(key)?.as_u64()?.try_into().ok().filter(|&value| value > 0);
        let pair = |key| serde_json::from_value::<[u32; 2]>(keys.get(key)?.clone()).ok();
        let is_set = |value: Option<&Value>| value.is_some_and(|value| value == true);
        // RapidOCR keeps its alphabet here.
        let alphabet = || Some(text("character")?.lines().map(str::to_owned).collect());
        let has_nms = is_set(keys.get("args").and_then(|args| args.get("nms")));
        let rfdetr = keys.get("rfdetr_inference").and_then(|all| all.get("class_id_to_name"));
        Ok(Self {
            task: text("task"),
            head: text("head"),
            description: text("description").unwrap_or_default().to_lowercase(),
            names: keys.get("names").map(class_names).transpose()?.or_else(alphabet),
            imgsz: pair("imgsz").map(|[height, width]| Size::new(width, height)),
            stride: number("stride"),
            channels: number("channels"),
            keypoints: pair("kpt_shape").map(|sides| sides.map(|side| side as usize)),
            end_to_end: is_set(keys.get("end2end")) || has_nms,
            largest_batch: has_nms.then(|| number("batch").map_or(1, |batch: u32| batch as usize)),
            fixed_engine_batch: is_set(keys.get("fixed_engine_batch")),
            names_by_number: rfdetr.and_then(|names| serde_json::from_value(names.clone()).ok()),
            ..Self::default()
        })
    }

    pub fn is_rtdetr(&self) -> bool {
        match &self.head {
            Some(head) => head.starts_with("RTDETR"),
            None => self.description.replace('-', "").contains("rtdetr"),
        }
    }
}

/// From a list, or from a dictionary whose keys count from 0.
fn class_names(names: &Value) -> Result<Vec<String>> {
    let name = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let numbered: Option<BTreeMap<usize, String>> = match names {
        Value::Array(list) => Some(list.iter().map(name).enumerate().collect()),
        Value::Object(map) => {
            map.iter().map(|(key, value)| Some((key.parse().ok()?, name(value)))).collect()
        }
        _ => None,
    };
    numbered
        .filter(|names| names.keys().copied().eq(0..names.len()))
        .map(|names| names.into_values().collect())
        .ok_or_else(|| {
            Error::failure("`names` in its metadata is not a list of class names numbered from 0")
        })
}

/// Rewrites Python's `repr` of dictionaries, lists, tuples, strings and plain values as JSON.
fn python_to_json(text: &str) -> String {
    let (mut json, mut word, mut rest) = (String::new(), String::new(), text.chars());
    loop {
        let next = rest.next();
        if let Some(letter) = next.filter(|&c| c.is_alphanumeric() || "+-.".contains(c)) {
            word.push(letter);
            continue;
        }
        match std::mem::take(&mut word).as_str() {
            "" => {}
            "True" => json += "true",
            "False" => json += "false",
            "None" => json += "null",
            key if next == Some(':') => json += &format!("\"{key}\""),
            number => json += number,
        }
        match next {
            Some(quote @ ('\'' | '"')) => {
                json += &Value::from(python_string(&mut rest, quote)).to_string()
            }
            Some('(') => json.push('['),
            Some(')') => json.push(']'),
            Some(other) => json.push(other),
            None => return json,
        }
    }
}

/// Reads up to the closing `quote`, undoing the escapes that `repr` writes.
fn python_string(rest: &mut Chars, quote: char) -> String {
    let mut text = String::new();
    while let Some(letter) = rest.next().filter(|&letter| letter != quote) {
        let code = |rest: &mut Chars, digits| {
            char::from_u32(u32::from_str_radix(&rest.take(digits).collect::<String>(), 16).ok()?)
        };
        text.extend(match letter {
            '\\' => match rest.next() {
                Some('n') => Some('\n'),
                Some('r') => Some('\r'),
                Some('t') => Some('\t'),
                Some('x') => code(rest, 2),
                Some('u') => code(rest, 4),
                Some('U') => code(rest, 8),
                other => other,
            },
            plain => Some(plain),
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn onnx(entries: &[(&str, &str)]) -> Result<Metadata> {
        Metadata::from_onnx(entries.iter().map(|&(key, value)| (key.into(), value.into())))
    }

    #[test]
    fn python_text_and_json_give_the_same_metadata() {
        let python = onnx(&[
            ("task", "pose"),
            ("description", "Ultralytics YOLO11n-pose model"),
            ("names", r#"{0: "men's hat", 1: 'a: \'b\', "c"', 2: 'café\xa0\\', 3: 7}"#),
            ("imgsz", "[384, 640]"),
            ("kpt_shape", "(17, 3)"),
            ("args", "{'opset': None, 'fraction': 1.0, 'nms': True}"),
        ]);
        let json = serde_json::json!({
            "task": "pose", "description": "Ultralytics YOLO11n-pose model",
            "names": {"0": "men's hat", "1": "a: 'b', \"c\"", "2": "café\u{a0}\\", "3": "7"},
            "imgsz": [384, 640], "kpt_shape": [17, 3], "args": {"nms": true},
        });
        let metadata = Metadata::from_json(json.as_object().unwrap()).unwrap();
        assert_eq!(python.unwrap(), metadata);
        assert_eq!(metadata.imgsz, Some(Size::new(640, 384)));
        assert_eq!(metadata.keypoints, Some([17, 3]));
        assert!(metadata.end_to_end);
    }

    #[test]
    fn names_are_ordered_by_number_and_may_not_have_gaps() {
        let entries: Vec<_> = (0..12).map(|class| format!("{class}: 'c{class}'")).collect();
        let names =
            onnx(&[("names", &format!("{{{}}}", entries.join(", ")))]).unwrap().names.unwrap();
        assert_eq!((names[2].as_str(), names[11].as_str()), ("c2", "c11"));
        assert!(onnx(&[("names", "{0: 'a', 2: 'b'}")]).is_err());
        assert!(onnx(&[("names", "{0: 'a")]).is_err());
    }
}
