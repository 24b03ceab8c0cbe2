"""Tiny models, which the page's tests use too."""

from pathlib import Path

import onnx

HEADER = '<ir_version: 8, opset_import: ["" : 13]>'
RISING = ",".join(str(step) for step in range(1, 97))
FALLING = ",".join(str(step) for step in range(96, 0, -1))
# It finds the one box around all pixels brighter than 153, as a person with a score of 0.9.
SPOTTER = f"""{HEADER} spotter (float[1,3,96,96] images) => (float[1,6,1] output0)
<float dim = {{0.6}}, float steep = {{10000}}, float zero = {{0}}, float one = {{1}},
 float[96] rising = {{{RISING}}}, float[96] falling = {{{FALLING}}}, int64[3] shape = {{1,6,1}},
 float[6] offsets = {{48, 48, -96, -96, 0.01, 0}},
 float[5,6] weights = {{0.5,0,1,0,0,0, -0.5,0,1,0,0,0, 0,0.5,0,1,0,0, 0,-0.5,0,1,0,0, 0,0,0,0,0.89,0}}>
{{
    over = Sub(images, dim)
    scaled = Mul(over, steep)
    bright = Clip(scaled, zero, one)
    columns = ReduceMax<axes = [1, 2], keepdims = 0>(bright)
    rows = ReduceMax<axes = [1, 3], keepdims = 0>(bright)
    a = Mul(columns, rising)
    b = Mul(columns, falling)
    c = Mul(rows, rising)
    d = Mul(rows, falling)
    ramps = Concat<axis = 0>(a, b, c, d, rows)
    reach = ReduceMax<axes = [1], keepdims = 0>(ramps)
    linear = MatMul(reach, weights)
    row = Add(linear, offsets)
    output0 = Reshape(row, shape)
}}"""
COLOUR = f"""{HEADER} colour (float[1,3,32,32] images) => (float[1,3] logits)
{{ logits = ReduceMean<axes = [2, 3], keepdims = 0>(images) }}"""
MODELS = {
    "spotter.onnx": (SPOTTER, "detect", ["person", "car"]),
    "colour.onnx": (COLOUR, "classify", ["red", "green", "blue"]),
}


def write_models(folder: Path) -> None:
    for name, (text, task, labels) in MODELS.items():
        model = onnx.parser.parse_model(text)
        names = str(dict(enumerate(labels)))
        onnx.helper.set_model_props(model, {"task": task, "names": names})
        onnx.save(model, folder / name)
