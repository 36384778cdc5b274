#!/usr/bin/env bash
# Adds transformers.js, with t5-small in ONNX, to a folder that setup.sh has made.
# usage: setup_browser.sh DIR
set -euo pipefail
cd "${1:?usage: setup_browser.sh DIR}"

model=browser/models/t5-small
mkdir -p $model/onnx
cp onnx-t5-small/*.json $model/
cp onnx-t5-small/encoder_model.onnx $model/onnx/
PYTHONPATH=exporter venv/bin/python -c "from optimum.onnx import merge_decoders
merge_decoders('onnx-t5-small/decoder_model.onnx', 'onnx-t5-small/decoder_with_past_model.onnx',
               save_path='$model/onnx/decoder_model_merged.onnx', strict=False)"
npm install --prefix browser --silent --ignore-scripts @huggingface/transformers
