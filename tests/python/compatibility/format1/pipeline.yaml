# Every key of version 1. The detector finds one box, whose score is the mean of its input.
version: 1
models:
  plain:
    path: detector.engine
    device: cpu
    threads: 1
    preset: yolov10
    labels: labels.txt
  dim:
    path: detector.engine
    fit: letterbox
    size: 32x32
    order: bgr
    scale: 1/510
    mean: [0.1, 0.1, 0.1]
    deviation: 2
    pad: 0
    crop-fraction: 1
    decoder: boxes
    score: 0.01
    iou: 0.5
    across-classes: true
    max_detections: 5
    fractions: false
    background: false
stages:
  first: {type: source, path: wide.png, loop: 2, reconnect: 1, threads: 1}
  second: {type: source, path: [square.png]}
  prepare: {type: preprocess, from: [first, second], model: plain, queue: 2}
  infer: {type: infer, from: prepare, model: plain, batch: 2, wait: 0.01, workers: 2}
  boxes: {type: decode, from: infer, model: plain}
  prepare-dim: {type: preprocess, from: boxes, model: dim}
  infer-dim: {type: infer, from: prepare-dim, model: dim}
  boxes-dim: {type: decode, from: infer-dim, model: dim}
  log: {type: jsonl, from: boxes-dim, path: "-"}
  draw: {type: annotate, from: boxes-dim, path: "drawn-{source}.png"}
