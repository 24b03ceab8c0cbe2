//! The `csv` output: a row for each detection, and for each of a classifier's answers.

use std::io;

use super::lines::Lines;
use super::message::Sink;
use super::plan::OutputPlan;
use crate::base::error::Result;
use crate::base::files::as_cell;
use crate::base::report::{Detection, FrameReport};

const HEADING: &str = "source,file,frame,pts_ms,offset_ms,time,inferred,model,class,label,score,\
                       x1,y1,x2,y2,track,parent,speed_kmh,attributes\n";

pub fn open(plan: OutputPlan) -> Result<Box<dyn Sink>> {
    Ok(Box::new(Lines::in_one_file(plan, HEADING, rows)))
}

fn rows(report: &FrameReport, out: &mut Vec<u8>) -> io::Result<()> {
    let FrameReport { source, file, frame, pts_ms, offset_ms, time, .. } = report;
    let (source, file) = (as_cell(source), file.as_deref().map(as_cell));
    let frame = (source, file, frame, pts_ms, offset_ms, time, report.is_inferred());
    let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    for found in &report.detections {
        let Detection { model, class, label, score, bbox, track, parent, speed_kmh, .. } = found;
        let answers = found.attributes.iter().map(|(name, it)| format!("{name}={}", it.label));
        let attributes = Vec::from_iter(answers).join("; ");
        let what = (model.as_deref().map(as_cell), class, as_cell(label), score);
        csv.serialize((&frame, what, bbox, track, parent, speed_kmh, as_cell(&attributes)))?;
    }
    for top in &report.top {
        let what = (top.model.as_deref().map(as_cell), top.class, as_cell(&top.label), top.score);
        csv.serialize((&frame, what, [""; 8]))?;
    }
    csv.flush()
}
